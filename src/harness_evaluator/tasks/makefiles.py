"""Which rules of a Makefile a call of make runs, as far as its text shows. Make itself would run the task's code."""

import re
from dataclasses import dataclass

_CALL = re.compile(r"(?:\bg?make\b|\$[({]MAKE[)}])([^\n;&|)>]*)")
_OPTION = re.compile(r" -[Cfj] +\S+| -\S+| \S+=\S*")
_VARIABLE = re.compile(r"^(\w+) *[:?+]?= *(.*)", re.MULTILINE)
_RULE = re.compile(r"^([^\s:=#][^:=\n]*)::?(?!=)([^;\n]*)(.*(?:\n+\t.*)*)", re.MULTILINE)
_INCLUDE = re.compile(r"^-?include ", re.MULTILINE)
_NEEDS_A_GENERAL_RULE = re.compile(r"\$|\.(o|c|cc|cpp)$")
_DEFAULT_GOAL = re.compile(r"^\.DEFAULT_GOAL *:?= *(\S+)", re.MULTILINE)
_NESTING = 3


@dataclass(frozen=True, slots=True)
class MakeRule:
    targets: list[str]
    prerequisites: list[str]
    recipe: str


def goals_in(script: str) -> list[str]:
    """Of each call of make. An empty one stands for the default."""
    return [goal for call in _CALL.findall(script) for goal in _OPTION.sub("", call).split() or [""]]


def rules_for(goals: list[str], makefile: str) -> list[MakeRule] | None:
    """None if the way to the goals leads through a function, a pattern, a built-in rule or another file."""
    text = _expanded(makefile.replace("\\\n", " "))
    rules = [MakeRule(targets.split(), needs.split(), recipe) for targets, needs, recipe in _RULE.findall(text)]
    defaults = _DEFAULT_GOAL.findall(text) + [rule.targets[0] for rule in rules if rule.targets[0][0] != "."]
    if _INCLUDE.search(text) or not defaults:
        return None
    endings = tuple(target.partition("%")[2] for rule in rules for target in rule.targets if "%" in target)
    wanted, reached = list(dict.fromkeys(goal or defaults[0] for goal in goals)), list[MakeRule]()
    for goal in wanted:
        found = [rule for rule in rules if goal in rule.targets]
        is_general = _NEEDS_A_GENERAL_RULE.search(goal) or ("." in goal and goal.endswith(endings))
        if (is_general and not any(rule.recipe for rule in found)) or (goal in goals and not found):
            return None
        reached += found
        wanted += sorted({needed for rule in found for needed in rule.prerequisites}.difference(wanted))
    return reached


def _expanded(text: str) -> str:
    values = dict(_VARIABLE.findall(text))
    for _ in range(_NESTING):
        text = re.sub(r"\$[({](\w+)[)}]", lambda use: values.get(use[1], use[0]), text)[: 2**22]
    return text
