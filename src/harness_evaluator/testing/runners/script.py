"""Protects the files of the runners that have no module of their own, and the test rules of a Makefile."""

import re
from collections.abc import Iterable
from dataclasses import replace

from harness_evaluator.sandbox import Command, File
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.testing.runners.base import Entry, TestInvocation, TestRunner, paths_like

# The line of a target such as `test`, `unit-tests` or `check`, and its recipe.
_TEST_RULE = re.compile(
    rb"^(?:\w+[-_])?(?:tests?|check)(?:[-_][\w-]+)? *::?(?!=).*\n(?:\t.*\n|(?<=\\\n).*\n)*", re.MULTILINE
)


class UnknownScript(TestRunner):
    test_files = paths_like(r"[^/]*[._](test|spec)\.(go|rb|exs)|[^/]*Tests?\.(java|kt|cs|php)")
    declares_a_test = re.compile(
        r"^[ \t]*(def test_|(it|test|describe) ['\"]|\[(Test|Fact)|public function test)", re.MULTILINE
    )
    settings = paths_like(r"noxfile\.py|\.rspec|phpunit\.xml[^/]*", re.IGNORECASE)
    shared_files = paths_like(r"(GNU)?makefile", re.IGNORECASE)

    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        return command, {}

    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        return ()

    def protect(self, name: str, before: File | None, after: File | None) -> File | None:
        old, new = (file.content.rstrip(b"\n") + b"\n" if file else b"" for file in (before, after))
        if not (rules := _TEST_RULE.findall(old)) or rules == _TEST_RULE.findall(new):
            return after
        # They go where the agent has its first, so that the default target stays the same.
        first, *rest = _TEST_RULE.split(new)
        return replace(after, content=b"".join((first, *rules, *rest))) if after else before
