"""Faults that strike a task's tests at a chosen moment. They need `sandbox: local`, to see the host's files."""

import os
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from harness_evaluator.suspension import SHORTEST_SECONDS
from tests.support import IN_SHELL, PROGRAM, new_file, tiny_task

HANG = "sleep 600"
_CHECK = """\
. ./work.sh
[ "$VALUE" = 2 ] || failure='<failure/>'
echo "<testsuite><testcase name='value'>$failure</testcase></testsuite>" > report.xml
test -z "$failure"
"""
RIGHT, WRONG = "echo VALUE=2 > work.sh", "echo VALUE=3 > work.sh"


@dataclass
class Faults:
    """A queue of shell lines. Each run of the tests takes the next, and runs it first."""

    folder: Path

    @property
    def script(self):
        queue = self.folder / "queue"
        return (
            f'echo >> {self.folder}/runs; touch {queue}; fault=$(head -n 1 {queue}); sed -i 1d {queue}; eval "$fault"'
        )

    @property
    def runs(self):
        return len((self.folder / "runs").read_text())

    def next(self, *lines):
        (self.folder / "queue").write_text("".join(f"{line}\n" for line in lines))
        (self.folder / "runs").write_text("")

    def from_agent(self, *lines):
        """A line with which an agent starts the faults, so that they strike only after the task is prepared."""
        (self.folder / "later").write_text("".join(f"{line}\n" for line in lines))
        folder = self.folder
        return f"if [ -e {folder}/later ]; then mv {folder}/later {folder}/queue; : > {folder}/runs; fi"

    def task(self, start="VALUE=1", reference=True, **keys):
        """Its tests run `work.sh`, which `RIGHT` fixes."""
        patch = f"--- a/work.sh\n+++ b/work.sh\n@@ -1 +1 @@\n-{start}\n+VALUE=2\n"
        tests = IN_SHELL | {"test_patch": new_file("check.sh", f"{self.script}\n{_CHECK}"), "timeout_seconds": 1}
        usual = {"solution_patch": patch if reference else None, "agent_timeout_seconds": 60}
        tiny_task(self.folder, **tests | usual | keys)
        (self.folder / "library/repos/tiny/work.sh").write_text(f"{start}\n")

    @property
    def lateness(self):
        """A fault: a test with a time-out of its own, which `pausing` makes it miss."""
        wait = f"touch {self.folder}/waiting; until [ -e {self.folder}/resumed ]; do sleep 0.02; done"
        report = "echo '<testsuite><testcase name=\"value\"><failure/></testcase></testsuite>' > report.xml"
        return f"{wait}; {report}; exit 1"

    def pausing(self, *arguments):
        """Run the real command, and suspend it when its tests meet `lateness`. Gives its exit code and output."""
        with subprocess.Popen([*PROGRAM, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
            try:
                while not (self.folder / "waiting").exists():
                    assert process.poll() is None
                    time.sleep(0.02)
                os.kill(process.pid, signal.SIGSTOP)
                time.sleep(SHORTEST_SECONDS + 0.3)
            finally:
                (self.folder / "resumed").touch()
                process.send_signal(signal.SIGCONT)
            output = process.communicate()[0]
        return process.returncode, output
