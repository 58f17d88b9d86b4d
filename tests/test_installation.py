"""The advice on a missing extra fits the way that the package was installed, and never installs it by name."""

import json
import sys
from importlib.metadata import PathDistribution

import pytest

from harness_evaluator import installation

GIT = {"url": "https://me:secret@a.test/he", "vcs_info": {"vcs": "git"}}
CLONE = {"url": "file:///my%20clone", "dir_info": {"editable": True}}
FROM_GIT = "@ git+https://a.test/he'"


@pytest.mark.parametrize(
    ("installer", "origin", "advised"),
    [
        ("pip", GIT, f"python -m pip install 'harness-evaluator[ray] {FROM_GIT}"),
        ("pip", None, "python -m pip install 'harness-evaluator[ray] @ git+URL'"),
        ("pip", CLONE, "python -m pip install -e '/my clone[ray]'"),
        ("uv", GIT, f"uv pip install --python python 'harness-evaluator[ray] {FROM_GIT}"),
        ("uv tool", GIT, f"uv tool install 'harness-evaluator[bedrock,ray] {FROM_GIT}"),
        ("uvx", GIT, f"uvx --from 'harness-evaluator[bedrock,ray] {FROM_GIT} harness-evaluator"),
    ],
)
def test_the_command_that_adds_an_extra(tmp_path, monkeypatch, installer, origin, advised):
    (environment := tmp_path / ("archive-v0" if installer == "uvx" else "tools") / "it").mkdir(parents=True)
    if origin:
        (environment / "direct_url.json").write_text(json.dumps(origin))
    if installer == "uv tool":
        (environment / "uv-receipt.toml").touch()
    installed = {name: [PathDistribution(environment)] for name in ("harness-evaluator", "botocore")}
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: installed.get(name, []))
    monkeypatch.setattr(installation, "find_spec", lambda _: installer == "pip")
    monkeypatch.setattr(sys, "prefix", str(environment))
    monkeypatch.setattr(sys, "executable", "python")
    assert installation.how_to_add("ray").partition(":  ")[2] == advised
