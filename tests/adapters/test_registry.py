import asyncio
import tomllib

import pytest

from harness_evaluator.adapters import get_adapter_class, list_adapters, register_adapter, registry
from harness_evaluator.adapters.baselines import Noop, Oracle
from harness_evaluator.errors import InputError
from harness_evaluator.scripted import Say, ScriptedProvider
from tests.adapters.rig import DOCS, doc_block, make
from tests.agents import model_at
from tests.support import FIX, Stored, cli, run_file


def install(folder, group, points):
    """What pip leaves of a package, as far as entry points go."""
    record = folder / "theirs-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in points.items()))


async def test_the_documented_adapter_works_through_its_entry_point(tmp_path):
    source = doc_block("custom-harnesses.md", "python", "class OneShot")
    assert len(source.splitlines()) < 40
    (tmp_path / "one_shot.py").write_text(source)
    ((group, points),) = tomllib.loads(doc_block("custom-harnesses.md", "toml", "entry-points"))["project"][
        "entry-points"
    ].items()
    install(tmp_path, group, points)
    async with ScriptedProvider() as provider:
        harnesses = [{"name": "theirs", "adapter": "one-shot"}]
        models = [model_at(provider, [Say(FIX)], "Our GPT", model_id="gpt-5.5") | {"provider": "openai"}]
        path, env = run_file(tmp_path, harnesses=harnesses, models=models), {"PYTHONPATH": str(tmp_path)}
        done = await asyncio.to_thread(cli, "run", path, env=env | {"OPENAI_API_KEY": "dummy"})
    assert done.returncode == 0, done.stderr
    assert "Checking" not in done.stdout + done.stderr
    checked = await asyncio.to_thread(cli, "doctor", path, env=env)
    assert (checked.returncode, "None of its tools was tried" in checked.stdout) == (0, True)
    assert (Stored(tmp_path).row().exit_class, Stored(tmp_path).row().model) == ("pass", "Our GPT")
    assert [call.request_model for call in Stored(tmp_path).calls()] == ["gpt-5.5"]


@pytest.mark.parametrize(
    ("target", "problem"), [("nowhere:Adapter", "does not load"), ("json:loads", "subclass of BaseAdapter")]
)
def test_a_broken_package_is_named_and_harms_no_other_adapter(tmp_path, monkeypatch, target, problem):
    install(tmp_path, "harness_evaluator.adapters", {"broken": target})
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=problem):
        make("broken")
    assert make("noop").info.name == "noop"


@pytest.mark.parametrize("name", ["antigravity", "cursor", "kiro"])
def test_other_harnesses_are_pointed_to_command(name):
    with pytest.raises(InputError, match=f"none for {name}.*`adapter: command`"):
        make(name)


def test_a_name_is_found_in_any_letter_case(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    register_adapter("MyCli", Noop)
    install(tmp_path, "harness_evaluator.adapters", {"TheirCli": "harness_evaluator.adapters.baselines:Oracle"})
    monkeypatch.syspath_prepend(tmp_path)
    assert [get_adapter_class(name) for name in ("MyCli", "mycli", "TheirCli", "NOOP")] == [Noop, Noop, Oracle, Noop]


def test_a_misspelt_name_gets_the_nearest():
    assert get_adapter_class("claude_code") is None
    with pytest.raises(InputError, match="Did you mean 'claude-code'"):
        make("claude_code")


def test_the_docs_list_each_adapter_with_its_version():
    lines = (DOCS / "adapters.md").read_text().splitlines()
    for name, info in list_adapters().items():
        row = next(line for line in lines if line.startswith(f"| `{name}` |"))
        assert (info.name, row.split("|")[3].strip()) == (name, info.version or "")
