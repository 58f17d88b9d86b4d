"""`tasks review`: one task after another, with a question about each."""

import os
import shlex
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

from harness_evaluator.cli import output
from harness_evaluator.config.files import read_text
from harness_evaluator.config.task import TaskFlag
from harness_evaluator.errors import InputError
from harness_evaluator.sources.review import TaskInReview
from harness_evaluator.wording import some

_DOUBTS = {
    TaskFlag.DICTATES_FIX: "It seems to say how to make the change, so every arm may pass.",
    TaskFlag.SAYS_TOO_LITTLE: "It may not say what is wanted, so a pass may be luck.",
    TaskFlag.UNSTATED_DETAIL: "The tests may check something that it does not state.",
}
_CHOICES = ("keep", "edit", "drop", "tests", "fix", "skip", "quit")
_QUESTION = ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in _CHOICES) + "? "
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def review(tasks: Sequence[TaskInReview]) -> None:
    """Each answer is stored at once, so it can stop anywhere."""
    done: Counter[str] = Counter()
    for number, each in enumerate(tasks, 1):
        _show(each, f"{number} of {len(tasks)}")
        if (choice := _decide(each)) == "quit":
            break
        done[choice] += 1
    left = len(tasks) - done.total() + done["skip"]
    output.say(f"\nKept {done['keep']}, edited {done['edit']}, dropped {done['drop']}. Left for later: {left}.", "bold")


def _show(each: TaskInReview, place: str) -> None:
    task = each.task
    output.say(f"\n{place}  {task.id}  {task.difficulty}  {task.name}", "bold")
    output.say(f"\n{indent(task.task_prompt.rstrip(), '    ')}\n")
    if task.fail_to_pass:
        output.say(f"Must come to pass: {some(task.fail_to_pass)}", "dim")
    for flag in task.flags:
        output.say(_DOUBTS[flag], label=f"{flag}: ", label_style="yellow")


def _decide(each: TaskInReview) -> str:
    while True:
        match choice := _ask():
            case "tests" | "fix":
                patch = each.task.test_patch if choice == "tests" else each.task.solution_patch
                for line in (patch or "The task has none.").splitlines():
                    output.say(line, _COLOURS.get(line[:1], ""))
                continue
            case "edit":
                if not (prompt := _edited(each.task.task_prompt)):
                    continue
                each.keep(prompt)
            case "keep":
                each.keep()
            case "drop":
                each.drop()
                output.say(f"Dropped. A copy is in {each.original}.", "dim")
        return choice


def _ask() -> str:
    while True:
        try:
            answer = input(_QUESTION).strip().lower()
        except EOFError:
            return "quit"
        if choice := next((choice for choice in _CHOICES if answer and choice.startswith(answer)), None):
            return choice


def _edited(prompt: str) -> str | None:
    """None, with a word on why, if there is no new prompt."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "prompt.md")
        file.write_text(prompt, encoding="utf-8")
        try:
            subprocess.run([*shlex.split(editor), file], check=True)
            edited = read_text(file).replace("\r\n", "\n")
        except (OSError, ValueError, InputError, subprocess.CalledProcessError) as error:
            output.warn(f"The prompt is as it was, since the editor failed: {error}. Set EDITOR to one that works.")
            return None
    if not edited.strip() or edited == prompt:
        output.warn("The prompt is as it was, since the editor left it empty or unchanged.")
        return None
    return edited
