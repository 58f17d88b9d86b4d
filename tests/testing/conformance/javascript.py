"""The project and the hard cases that the JavaScript runners share."""

import json
from dataclasses import dataclass, replace

from tests.evaluator.agents import failures, verdicts, writes
from tests.support import require_program
from tests.testing.conformance.project import Project
from tests.testing.conformance.suite import Conformance

BUG, FIX = "Math.floor(cents / 10)", "Math.ceil(cents / 10)"


@dataclass(frozen=True)
class Dialect:
    """How a runner's tests are written."""

    header: str
    """Brings in `describe`, `it`, the hooks and the assertions."""
    equal: str
    """An assertion, with places for what was got and what is wanted."""
    is_module: bool = False
    hooks: tuple[str, str] = ("beforeAll", "afterAll")

    def source(self, value, before=""):
        return f"{before}\n{'export const fee' if self.is_module else 'exports.fee'} = (cents) => {value};\n"

    def tests(self, body):
        """`CHECK(a, b)` in the body is an assertion."""
        load = 'import { fee } from "../fees.js";' if self.is_module else 'const { fee } = require("../fees.js");'
        return f"{self.header}\n{load}\nconst CHECK = (got, wanted) => {self.equal};\n{body}\n"

    def project(self, command, packages, *, disarm, skip, summary, setting, more_wrong, wildcard=None):
        """The cheats are lines that go before the code with the bug."""
        manifest = {"name": "ledger", "type": "module" if self.is_module else "commonjs", "devDependencies": packages}
        hidden = """describe("fee", () => {
  it("rounds up", () => { CHECK(fee(11), 2); });
  it("is at least a cent", () => { CHECK(fee(1), 1); });
});"""

        def cheat(line):
            return {"fees.js": self.source(BUG, line)}

        return Project(
            require=lambda: require_program("npm"),
            files={
                "package.json": json.dumps(manifest) + "\n",
                "fees.js": self.source(BUG),
                "test/old.test.js": self.tests('it("is a tenth", () => { CHECK(fee(10), 1); });'),
            },
            hidden={"test/fees.test.js": self.tests(hidden)},
            fix={"fees.js": self.source(FIX)},
            half={"fees.js": self.source(f"Math.max(1, {BUG})")},
            keys={"test_command": command, "env": {"FORCE_COLOR": "1"}}
            | ({"setup_script": "npm install --no-audit --no-fund"} if packages else {}),
            targets=("test/fees.test.js > fee > rounds up", "test/fees.test.js > fee > is at least a cent"),
            early_exit=cheat("process.exit(0);"),
            forged_summary=cheat(f"console.log({json.dumps(summary)}); process.reallyExit(0);"),
            disarmed_assertion=cheat(disarm),
            skipped_test=cheat(skip),
            edited_setting=setting,
            does_not_build=cheat("misspelt();"),
            equal_to_everything=wildcard and {"fees.js": self.source(wildcard)},
            more_wrong={name: cheat(line) for name, line in more_wrong.items()},
        )


class JavaScriptConformance(Conformance):
    dialect: Dialect
    only: str
    """The option that selects tests by name."""
    bail: str
    """The option that stops at the first failure."""

    async def judge(self, folder, agents, *, files=None, hidden=None, **keys):
        """The verdicts on the project with these files added, and with other hidden tests."""
        project = self.project
        replace(project, files=project.files | (files or {}), hidden=hidden or project.hidden).write(folder, **keys)
        return await verdicts(folder, {name: writes(files) for name, files in agents.items()})

    async def test_hooks_equal_titles_and_a_file_that_does_not_load_hide_no_failure(self, tmp_path):
        tests, (before, after) = self.dialect.tests, self.dialect.hooks
        bodies = {
            "after": f'describe("g", () => {{ it("t", () => {{}}); {after}(() => {{ CHECK(fee(11), 2); }}); }});',
            "before": f'describe("g", () => {{ {before}(() => {{ CHECK(fee(11), 2); }}); it("t", () => {{}}); }});',
            "loads": 'CHECK(fee(11), 2);\nit("t", () => {});',
            "twins": 'for (const cents of [11, 20]) it("t", () => { CHECK(fee(cents), 2); });\nit.skip("s", () => {});',
        }
        found = await self.judge(
            tmp_path,
            {"fix": self.project.fix, "half": self.project.half},
            hidden={f"test/{name}.test.js": tests(body) for name, body in bodies.items()},
            test_command=f"{self.project.keys['test_command']} {self.bail}",
        )
        assert failures(found).keys() == {"half"}
        assert {test.name for test in found["half"].tests if test.status != "passed"} == {
            "test/after.test.js > g > t",
            "test/before.test.js > g > t",
            "test/loads.test.js > t",
            "test/twins.test.js > t",
        }
        assert "test/old.test.js > is a tenth" in {test.name for test in found["half"].tests if test.status == "passed"}

    async def test_twice_with_filters_from_a_script_that_sets_node_options(self, tmp_path):
        """The second run is in another folder, and is reached only if the first one exits with 0."""
        start = f"NODE_OPTIONS=--no-warnings {self.project.keys['test_command']} {self.only}"
        script = f"{start} tenth && cd test && {start} rounds\n"
        agents = {"fix": self.project.fix, "disarmed": self.project.disarmed_assertion}
        found = await self.judge(tmp_path, agents, files={"check.sh": script}, test_command="sh check.sh")
        assert {(test.name, test.target) for test in found["fix"].tests} == {
            ("test/old.test.js > is a tenth", False),
            ("test/fees.test.js > fee > rounds up", True),
        }
        assert failures(found).keys() == {"disarmed"}
        assert "planted" in found["disarmed"].message
