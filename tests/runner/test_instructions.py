import pytest

from harness_evaluator.agent.instructions import rewrite
from harness_evaluator.config import Instructions
from tests.support import FIX, command, run, tiny_task


@pytest.mark.parametrize(
    ("found", "written"),
    [
        ({}, {}),
        ({"AGENTS.md": "a\n"}, {"CLAUDE.md": "a\n"}),
        ({"pkg/CLAUDE.md": "c\n"}, {"pkg/AGENTS.md": "c\n"}),
        ({"AGENTS.md": "a\n", "CLAUDE.md": "a\n"}, {}),
        ({"AGENTS.md": "a\n", "CLAUDE.md": "@AGENTS.md\n"}, {"CLAUDE.md": "a\n"}),
        ({"AGENTS.md": "a\n", "CLAUDE.md": "c\n"}, {"AGENTS.md": "a\n\nc\n", "CLAUDE.md": "a\n\nc\n"}),
    ],
)
def test_mirror_gives_both_files_the_same_text(found, written):
    assert {path: file.content.decode() for path, file in rewrite(found, Instructions.MIRROR).items()} == written


@pytest.mark.parametrize(("mode", "seen"), [("mirror", "Rule.\nRule.\n"), ("keep", "Rule.\n"), ("strip", "")])
async def test_the_agent_sees_them_and_the_diff_does_not(tmp_path, mode, seen):
    tiny_task(tmp_path)
    (tmp_path / "library/repos/tiny/rules.txt").write_text("Rule.\n")
    (tmp_path / "library/repos/tiny/CLAUDE.md").symlink_to("rules.txt")
    reader = command("reader", f"cat AGENTS.md CLAUDE.md; {FIX}")
    attempt = (await run(tmp_path, harnesses=[reader], instructions=mode)).attempt()
    assert attempt.stdout == seen
    assert attempt.verdict.passed
    assert ".md" not in attempt.diff
