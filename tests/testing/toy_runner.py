"""A whole test runner in one module. Each line of a `.toy` file is a test's name and a shell command."""

from dataclasses import replace

from harness_evaluator.sandbox import File
from harness_evaluator.testing.runners import base

PROGRAM = r"""
. ./toy.conf
for file in *.toy; do
    while read -r name check; do
        if expect "$check"; then status=passed; else status=failed; fi
        echo "$status $file/$name" >> "$TOY_REPORT"
    done < "$file"
done
"""


class Toy(base.TestRunner):
    test_files = base.paths_like(r"[^/]*\.toy")
    settings = base.paths_like(r"toy\.conf")
    shared_files = base.paths_like(r"project\.ini")
    separators = ("/",)

    def recognises(self, snapshot):
        return snapshot.task.test_command == "sh toy.sh"

    def instrument(self, invocation, command):
        env = {**command.env, "TOY_REPORT": invocation.box.path(f"/tmp/{invocation.token}.txt")}
        hidden = invocation.hidden_like(self.test_files)
        test = f"{invocation.planted_name} false\n".encode()
        planted = {f"{invocation.snapshot.cwd}/{path}": File(invocation.file(path).content + test) for path in hidden}
        return replace(command, env=env), planted

    async def results(self, invocation):
        report = await invocation.read_report(f"/tmp/{invocation.token}.txt")
        return [(name, base.TestStatus(status)) for status, name in map(str.split, report.decode().splitlines())]

    def protect(self, name, before, after):
        return before if after and b"[toy]" in after.content else after
