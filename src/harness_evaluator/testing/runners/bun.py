"""`bun test`, through its JUnit reporter. A preloaded hook does the work of a planted test."""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from harness_evaluator.sandbox import Command
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.runners.base import Entry, TestInvocation, TestStatus, read_junit
from harness_evaluator.testing.runners.javascript import JavaScriptRunner, probe_folder, settings_like, with_probes

MAX_RUNS = 200
_RUN = re.compile(r"^(\d{1,9}):(/[^:\n]{0,1000}):(/.{0,1000})$", re.MULTILINE)
_FAILED_HOOK = " > (unnamed)"
# Each run has a report of its own, and lists it with the folder that its names start from. CI freezes the snapshots.
_SHIM = """probes={} workdir={}
[ "$1" = test ] || exec "$real" "$@"
shift
for word; do
    shift
    case "$word" in --bail | --bail=* | -u | --update-snapshots | --dots) ;; *) set -- "$@" "$word" ;; esac
done
echo "$$:$(cd "$workdir" && pwd -P):$(pwd -P)" >> "$probes/bun.runs"
CI=true exec "$real" test --preload "$probes/bun.cjs" "$@" --reporter=junit --reporter-outfile="$probes/bun.$$.xml"
"""


class Bun(JavaScriptRunner):
    name = "bun"
    programs = r"bun +test"
    settings = settings_like(r"\.?bunfig\.toml|\.env(\.test|\.local|\.test\.local)?")
    probes = ("bun.cjs",)

    def is_used_by(self, snapshot: Snapshot) -> bool:
        return False

    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        folders = map(invocation.box.path, (probe_folder(invocation), invocation.snapshot.workdir))
        command, probes = with_probes(invocation, command, self.probes)
        command, shim = invocation.shim(command, "bun", _SHIM.format(*map(shlex.quote, folders)))
        return command, {**probes, **shim}

    async def entries(self, invocation: TestInvocation) -> list[Entry]:
        probes = probe_folder(invocation)
        runs = (await invocation.read_report(f"{probes}/bun.runs")).decode(errors="replace")
        entries: list[Entry] = []
        for process, workdir, folder in dict.fromkeys(_RUN.findall(runs)[:MAX_RUNS]):
            prefix = f"{posixpath.relpath(folder, workdir)}/".removeprefix("./")
            report = await invocation.read_report(f"{probes}/bun.{process}.xml")
            entries += [(prefix + name, status) for name, status in _read_report(report)]
        return [*entries, *await super().entries(invocation)]


def _read_report(report: bytes) -> Iterator[Entry]:
    """Bun makes up a failed test for a file that does not load, and one for a group whose hook fails."""
    entries = list(read_junit(report, by_suite=True))
    entries_in = Counter(name.partition(" > ")[0] for name, _ in entries)
    failed = (name for name, status in entries if status is TestStatus.FAILED)
    groups = {name.removesuffix(_FAILED_HOOK) for name in failed if name.endswith(_FAILED_HOOK)}
    for name, status in entries:
        file, *titles = name.split(" > ", 20)
        in_failed_group = not groups.isdisjoint(accumulate(titles, "{} > {}".format, initial=file))
        if titles == ["(unhandled error)"] and entries_in[file] == 1:
            yield file, TestStatus.BROKEN
        elif name.endswith(_FAILED_HOOK) and status is TestStatus.FAILED:
            yield name.removesuffix(_FAILED_HOOK), TestStatus.BROKEN
        else:
            yield name, TestStatus.FAILED if in_failed_group and status is TestStatus.PASSED else status
