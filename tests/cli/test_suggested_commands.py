"""A command that we suggest has to work in the user's shell."""

import json
import sys

import pytest

from harness_evaluator.cli import output

GIT = {"vcs": "git", "commit_id": "c0ffee"}


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "https://a.test/he", "vcs_info": GIT}, "git+https://a.test/he"),
        ({"url": "https://me:secret@a.test/he", "vcs_info": GIT}, "git+https://a.test/he"),
        ({"url": "ssh://git@a.test/he", "vcs_info": GIT | {"requested_revision": "v2"}}, "git+ssh://git@a.test/he@v2"),
        ({"url": "file:///dist/he.whl", "archive_info": {}}, "file:///dist/he.whl"),
    ],
)
def test_under_uvx_it_names_the_source_again(tmp_path, monkeypatch, origin, source):
    environment = tmp_path / "uv/archive-v0/abc"
    (record := environment / "harness_evaluator-1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: harness-evaluator\nVersion: 1\n")
    (record / "direct_url.json").write_text(json.dumps(origin))
    (program := environment / "harness-evaluator").touch(mode=0o755)
    monkeypatch.syspath_prepend(environment)
    monkeypatch.setenv("PATH", str(environment))
    monkeypatch.setattr(sys, "argv", [str(program)])
    assert output.command("report", "demo") == "harness-evaluator report demo"
    monkeypatch.setattr(sys, "prefix", str(environment))
    assert output.command("report", "demo") == f"uvx --from {source} harness-evaluator report demo"
