"""Any runner that writes JUnit XML to the file or folder in `test_report`. A test is named `classname::name`."""

from collections.abc import Iterable
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import TaskSpec
from harness_evaluator.sandbox import Command
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.folders import TooLarge, list_files, read_file
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.runners.base import (
    MAX_REPORT_BYTES,
    Entry,
    TestInvocation,
    TestRunner,
    read_junit,
)


class JUnitFiles(TestRunner):
    name = "junit"
    separators = ("::",)

    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        """Deletes the report, so that one in the repository cannot pass for this run's."""
        return command, {_in_box(invocation.snapshot): None}

    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        path = _in_box(invocation.snapshot)
        if xml := await invocation.read_report(path):
            return read_junit(xml)
        async with invocation.box.download(path) as folder:
            return await in_thread(_read_folder, folder)


def report_path(task: TaskSpec) -> str | None:
    """From the repository's root."""
    return task.test_report and task.in_workdir(task.test_report.removeprefix(f"{task.workdir}/"))


def _in_box(snapshot: Snapshot) -> str:
    return f"{snapshot.cwd}/{report_path(snapshot.task)}"


def _read_folder(folder: Path) -> list[Entry]:
    try:
        sizes = {path: size for path, size in list_files(folder).items() if path.lower().endswith(".xml")}
    except TooLarge:
        return []
    paths = sorted(sizes) if sum(sizes.values()) <= MAX_REPORT_BYTES else []
    return [entry for path in paths for entry in read_junit(read_file(folder, path).content)]
