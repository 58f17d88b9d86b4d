"""The prompt of a mined task, and the doubts about it."""

import re
from collections.abc import Sequence

from harness_evaluator.config.task import TaskFlag
from harness_evaluator.sources.mining.examples import Behaviour
from harness_evaluator.sources.mining.message import FixDetails, is_housekeeping, says_little
from harness_evaluator.sources.mining.needs import Needs

_WORDS_THAT_NEED_NO_EXAMPLE = 12


def prompt(request: str, behaviour: Behaviour, needs: Needs) -> str:
    text = f"Make this change to the repository:\n\n{request}\n" if request else "Mend this in the repository.\n"
    if behaviour.examples:
        text += "\nThese examples show what is wanted, and do not pass today. Solve the general case, not just them.\n"
        text += "".join(f"\n{example}" for example in behaviour.examples)
    heading = "These will be checked too:" if behaviour.examples else "These will be checked:"
    return with_needs(text + _listed(heading, behaviour.titles), needs)


def with_needs(text: str, needs: Needs) -> str:
    """Words and wording that the text has already are not repeated."""
    names = [name.description for name in needs.names]
    text += _listed("The tests for it use these, so give them these names and signatures:", names)
    words = [f"`{word}`" for word in needs.words if not re.search(rf"\b{word}\b", text)]
    text += _listed("The tests for it also use these new names:", words)
    wording = [phrase for phrase in needs.wording if phrase not in text]
    return text + _listed("The tests for it expect, or match, this wording:", wording)


def flags(request: str, behaviour: Behaviour, fix: FixDetails) -> list[TaskFlag]:
    is_bare = not behaviour.examples and len(request.split()) < _WORDS_THAT_NEED_NO_EXAMPLE
    doubts = {
        TaskFlag.DICTATES_FIX: fix.is_dictated_by(request),
        TaskFlag.SAYS_TOO_LITTLE: says_little(request) or is_housekeeping(request) or is_bare,
        TaskFlag.UNSTATED_DETAIL: behaviour.has_unseen_data,
    }
    return [flag for flag, holds in doubts.items() if holds]


def _listed(heading: str, items: Sequence[str]) -> str:
    return f"\n{heading}\n\n" + "".join(f"- {item}\n" for item in items) if items else ""
