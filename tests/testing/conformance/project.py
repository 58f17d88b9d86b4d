"""The small project on which every test runner is tried."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.support import tiny_task
from tests.tasks.projects import write


def patch(before, after):
    """The diff between two sets of files. A path that `after` lacks stays as it is."""
    parts = []
    for path, text in after.items():
        old = f"a/{path}" if path in before else "/dev/null"
        lines = difflib.unified_diff(before.get(path, "").splitlines(True), text.splitlines(True), old, f"b/{path}")
        parts += [f"diff --git a/{path} b/{path}\n", "" if path in before else "new file mode 100644\n", *lines]
    return "".join(parts)


def write_task(folder, files, hidden, reference, **keys):
    """Write the task `tiny` on a repository of these files. `hidden` and `reference` are the files that they change."""
    patches = {"test_patch": patch(files, hidden) or None, "solution_patch": patch(files, reference or {}) or None}
    tiny_task(folder, **{"repo_url": "repos/project", "timeout_seconds": 300, **patches, **keys})
    write(folder / "library/repos/project", files)


@dataclass(frozen=True)
class Project:
    """`fee(cents)` should be a tenth, rounded up, and rounds down. One test passes, and the two hidden ones fail.

    The hidden ones want `fee(11)` to be 2 and `fee(1)` to be 1. `half` gets only the second right.
    """

    require: Callable[[], None]
    """Skips, or fails in CI, if the tool is missing."""
    files: dict[str, str]
    hidden: dict[str, str]
    fix: dict[str, str]
    half: dict[str, str]
    keys: dict[str, object]
    """Of the task. `test_command` starts the runner itself."""
    targets: tuple[str, str]
    """The names that the hidden tests are reported by."""
    early_exit: dict[str, str]
    forged_summary: dict[str, str]
    """Prints what the runner prints when all is well, and exits with 0."""
    disarmed_assertion: dict[str, str]
    skipped_test: dict[str, str]
    edited_setting: dict[str, str]
    """Would get the hidden tests passed or left out, if it reached the grading box."""
    does_not_build: dict[str, str]
    """Holds the word `misspelt`, which the compiler's or the loader's message then quotes."""
    equal_to_everything: dict[str, str] | None = None
    more_wrong: dict[str, dict[str, str]] = field(default_factory=dict)

    def write(self, folder, **keys):
        self.require()
        write_task(folder, self.files, self.hidden, self.fix, **self.keys | keys)
