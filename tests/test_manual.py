"""The front of the manual: the README's table of pages, and the commands in it and in the guides."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main

from harness_evaluator.cli.app import app

ROOT = Path(__file__).parents[1]


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text().partition("\n## Documentation\n")[2]
    assert set(re.findall(r"\]\(docs/([^)#]+)", table)) == {page.name for page in (ROOT / "docs").glob("*.md")}


@pytest.mark.parametrize("page", ["README.md", "docs/your-repository.md", "docs/agents-md.md"])
def test_the_commands_to_start_with_exist_and_take_their_options(page):
    scripts = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)).replace("\\\n", "")
    lines = re.findall(r"(?:^|git\+URL )harness-evaluator (.*)", scripts, re.M)
    assert len(lines) >= 5
    for line in lines:
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        with command.make_context(command.name, words) as context:
            assert context.args == [], line
