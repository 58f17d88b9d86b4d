"""`bun test`, through its JUnit reporter. A test is named `tests/cart.test.ts > total > is zero when empty`."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from harness_evaluator.sandbox import Command, File
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.testing.runners.base import (
    PROBES,
    Entry,
    TestInvocation,
    TestRunner,
    paths_like,
    read_junit,
    tracked_like,
)

# For a command that reaches bun through a script. The folder of this file is the first on PATH.
_SHIM = """#!/bin/sh
PATH=$(printf %s "$PATH" | tr : '\\n' | grep -vxF "${{0%/*}}" | tr '\\n' :)
if [ "$1" = test ]; then shift; exec bun test {} "$@"; fi
exec bun "$@"
"""


class Bun(TestRunner):
    name = "bun"
    programs = r"bun +test"
    test_files = paths_like(r"[^/]*[._](test|spec)\.[cm]?[jt]sx?")
    settings = paths_like(r"\.?bunfig\.toml|\.env(\.test|\.local|\.test\.local)?|node_modules(/.*)?", re.IGNORECASE)
    separators = (" > ",)
    names_start_with_path = True

    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        # Bun has no plugin that could plant a test, so without hidden files the repository's own get one.
        paths = invocation.hidden_like(self.test_files) or tracked_like(invocation.snapshot.tree, self.test_files)
        planted = invocation.plant(paths, partial(_planted_test, invocation.planted_name))
        flags = ["--reporter=junit", f"--reporter-outfile={invocation.box.path(f'{invocation.folder}/report.xml')}"]
        shim = File(_SHIM.format(shlex.join(flags)).encode(), executable=True)
        if command.argv[0] == "bun":
            command = replace(command, argv=[*command.argv, *flags])
        else:
            command = replace(command, path=(invocation.folder, *command.path))
        return command, {**planted, f"{invocation.folder}/bun": shim}

    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        return read_junit(await invocation.read_report(f"{invocation.folder}/report.xml"), by_suite=True)


def _planted_test(name: str, source: bytes) -> str:
    is_module = re.search(rb"^import\b[^(]", source, re.MULTILINE)
    load = f'import * as {name} from "bun:test";' if is_module else f'const {name} = require("bun:test");'
    return f"\n;{load}\n{(PROBES / 'for_bun.js').read_text().replace('NAME', name)}"
