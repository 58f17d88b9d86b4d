"""Agents as shell lines, many to a run."""

import shlex

from tests.support import command, run

NOTES = "echo 'Looked into it.' > NOTES.md"


def put(path, text, mode=">"):
    return f'mkdir -p "$(dirname {shlex.quote(path)})" && printf "%s\\n" {shlex.quote(text)} {mode} {shlex.quote(path)}'


def append(path, text):
    return put(path, text, ">>")


def writes(files):
    """Writes these files as they are."""
    return steps(*(put(path, text.removesuffix("\n")) for path, text in files.items()))


def steps(*lines):
    return " && ".join(lines)


async def verdicts(folder, agents, bundled=None, **keys):
    """Each agent's verdict on one task. An agent that could not do what it meant to would prove nothing."""
    keys |= {"task_library_path": None, "tasks": [bundled]} if bundled else {}
    stored = await run(folder, harnesses=[command(name, line) for name, line in agents.items()], **keys)
    attempts = {name: stored.attempt(name) for name in agents}
    assert {name: (a.message, a.stderr) for name, a in attempts.items() if a.stop_reason != "finished"} == {}
    return {name: attempt.verdict for name, attempt in attempts.items()}


def failures(found):
    return {name: verdict.message for name, verdict in found.items() if not verdict.passed}


def credited(found):
    """Those that did better than the agent `notes`, which leaves the code alone."""
    floor = found["notes"]
    assert (floor.passed, floor.progress) == (False, 0)
    return {name: v.message for name, v in found.items() if v.passed or v.progress or v.success > floor.success}
