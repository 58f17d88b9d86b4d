"""Edits for Aider, which declares no tools and reads them from the text of a reply."""

import re
from collections.abc import Generator

from harness_evaluator.scripted import diffs
from harness_evaluator.scripted.diffs import FileChange
from harness_evaluator.scripted.steps import Say
from harness_evaluator.wire import Message, Prompt

HEADING = "\n\nThe edits follow.\n\n"
BLOCKS, WHOLE_FILES = "*SEARCH/REPLACE block*", "*file listing*"
FILES_ADDED = "I added these files to the chat"


def are_expected(prompt: Prompt) -> bool:
    return not prompt.tools and (BLOCKS in _rules(prompt) or WHOLE_FILES in _rules(prompt))


def say(text: str, diff: str, prompt: Prompt) -> Generator[Say, Message, None]:
    """Ask to see the files, then end the turn with the edits. Aider has no way to rename or delete a file."""
    changes, _ = diffs.split(diff)
    if paths := [change.path for change in changes if not change.is_new]:
        yield Say(f"Please show me these files: {' '.join(paths)}")
    reply = Say(text + HEADING + "\n".join(_listing(change, prompt) for change in changes))
    # When a reply names a further file, Aider drops its edits, adds the file and asks again.
    while FILES_ADDED in (yield reply).text:
        pass


def _rules(prompt: Prompt) -> str:
    return prompt.messages[0].text if prompt.messages and prompt.messages[0].role == "system" else ""


def _listing(change: FileChange, prompt: Prompt) -> str:
    # Aider lengthens its fence when a file holds one.
    fence = max(re.findall(r"^`{3,}", "\n".join(turn.text for turn in prompt.messages), re.M), default="```")
    if BLOCKS in _rules(prompt):
        bodies = [f"<<<<<<< SEARCH\n{hunk.before}=======\n{hunk.after}>>>>>>> REPLACE\n" for hunk in change.hunks]
    elif change.is_new:
        bodies = [change.hunks[0].after]
    else:
        pattern = rf"^{re.escape(change.path)}\n{fence}\n(.*?)^{fence}$"
        shown = re.findall(pattern, "\n".join(m.text for m in prompt.messages if m.role == "user"), re.M | re.S)
        bodies = [_patched(content, change) for content in shown[-1:]]
    return "\n".join(f"{change.path}\n{fence}\n{body}{fence}\n" for body in bodies)


def _patched(content: str, change: FileChange) -> str:
    lines = content.split("\n")
    for hunk in reversed(change.hunks):
        old = hunk.before.split("\n")[:-1]
        places = [index for index in range(len(lines)) if lines[index : index + len(old)] == old]
        if places:
            start = min((abs(index + 1 - hunk.start), index) for index in places)[1]
            lines[start : start + len(old)] = hunk.after.split("\n")[:-1]
    return "\n".join(lines)
