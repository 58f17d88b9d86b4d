import pytest

from harness_evaluator.config import RunConfig
from tests.support import cli, tiny_task


@pytest.fixture
def folder(tmp_path):
    tiny_task(tmp_path)
    (tmp_path / "team").mkdir()
    (tmp_path / "team/rules: #1.md").write_text("Sign with BIRCH.\n")
    return tmp_path


def test_it_writes_two_arms_that_differ_only_in_the_change(folder):
    change = ["--with", "AGENTS.md=team/rules: #1.md", "--without", ".claude/skills"]
    done = cli("init", "--harness", "Codex", "--tasks", "library", *change, cwd=folder)

    assert done.returncode == 0 and "doctor" in done.stdout
    assert "no task has .claude/skills" in done.stderr
    config = RunConfig.from_yaml(folder / "harness-evaluator.yaml")
    plain, changed = config.harnesses
    assert changed.model_dump(mode="json", exclude_defaults=True) == {
        "name": "codex-changed",
        "adapter": plain.adapter,
        "files": {"AGENTS.md": "team/rules: #1.md"},
        "without": [".claude/skills"],
    }
    assert not plain.has_set_up and config.name == "codex-with-AGENTS.md-without-skills"
    assert [(model.name, model.provider) for model in config.models] == [("gpt-5.5", "openai")]
    assert (str(config.task_library_path), config.tasks) == ("library", ("*",))


def test_each_harness_gets_a_model_that_it_can_reach(folder):
    cli("init", "--harness", "claude-code", "--harness", "codex", "--model", "scripted", cwd=folder)
    config = RunConfig.from_yaml(folder / "harness-evaluator.yaml")
    assert [harness.models for harness in config.harnesses] == [("claude-sonnet-5",), ("gpt-5.5",)]
    assert {model.provider for model in config.models} == {"scripted"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--with AGENTS.md=team/missing.md", "--with: cannot read team/missing.md"),
        ("--with ../AGENTS.md", "as in AGENTS.md=../AGENTS.md"),
        ("--with AGENTS.md=team", "team is a folder"),
        ("--with =team", "--with: expected PLACE=PATH"),
        ("--without ../up", "--without: '../up' is no file or folder in the repository"),
        ("--harness claud-code", "--harness: "),
        ("--model llama", "--model: 'llama' does not say whose it is"),
        ("--tasks libary/", "--tasks: libary: no such task library"),
    ],
)
def test_a_mistake_names_its_flag_and_writes_nothing(folder, arguments, said):
    done = cli("init", *arguments.split(), cwd=folder)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert not (folder / "harness-evaluator.yaml").exists()


def test_a_scripted_file_does_not_advise_the_scripted_model(tmp_path):
    cli("init", "--model", "scripted", cwd=tmp_path)
    comments = [line for line in (tmp_path / "harness-evaluator.yaml").read_text().splitlines() if line[:1] == "#"]
    assert "`provider: scripted`" not in str(comments) and "For a real run" in str(comments)
