"""Any runner that writes JUnit XML to the file or folder in `test_report`. A test is named `classname::name`."""

import re
from collections.abc import Iterable
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.sandbox import Command
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.folders import TooLarge, list_files, read_file
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.runners.base import (
    MAX_REPORT_BYTES,
    Entry,
    TestInvocation,
    TestRunner,
    paths_like,
    read_junit,
)


class JUnitFiles(TestRunner):
    test_files = paths_like(r"[^/]*Tests?\.(java|kt|cs|php)")
    settings = paths_like(r"phpunit\.xml[^/]*", re.IGNORECASE)
    separators = ("::",)

    def recognises(self, snapshot: Snapshot) -> bool:
        return bool(snapshot.task.test_report)

    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        """Deletes the report, so that one in the repository cannot pass for this run's."""
        return command, {_report_path(invocation.snapshot): None}

    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        path = _report_path(invocation.snapshot)
        if xml := await invocation.read_report(path):
            return read_junit(xml)
        async with invocation.box.download(path) as folder:
            return await in_thread(_read_folder, folder)


def _report_path(snapshot: Snapshot) -> str:
    return f"{snapshot.cwd}/{snapshot.task.test_report}"


def _read_folder(folder: Path) -> list[Entry]:
    try:
        sizes = {path: size for path, size in list_files(folder).items() if path.lower().endswith(".xml")}
    except TooLarge:
        return []
    paths = sorted(sizes) if sum(sizes.values()) <= MAX_REPORT_BYTES else []
    return [entry for path in paths for entry in read_junit(read_file(folder, path).content)]
