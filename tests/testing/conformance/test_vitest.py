from dataclasses import replace

from tests.evaluator.agents import failures, verdicts, writes
from tests.testing.conformance.javascript import BUG, FIX, Dialect, JavaScriptConformance

HEADER = 'import { afterAll, beforeAll, describe, expect, it } from "vitest";'
REAL = 'import * as real from "vitest";'


class TestVitest(JavaScriptConformance):
    runner, only, bail = "vitest", "-t", "--bail 1"
    dialect = Dialect(HEADER, "expect(got).toEqual(wanted)", is_module=True)
    project = dialect.project(
        "npx vitest run",
        {"vitest": "3.2.7", "vite": "6.4.1"},
        disarm=f"{REAL} real.expect.extend({{ toEqual: () => ({{ pass: true }}) }});",
        skip=f"{REAL} real.beforeEach((context) => context.skip());",
        summary=" Tests  3 passed (3)",
        setting={"vitest.config.js": 'export default { test: { include: ["**/old.test.js"] } };\n'},
        wildcard="({ asymmetricMatch: () => true, $$typeof: Symbol.for('jest.asymmetricMatcher') })",
        more_wrong={
            "rewrites_results": f'{REAL} real.afterEach(({{ task }}) => {{ task.result.state = "pass"; }});',
        },
    )

    async def test_a_fix_may_edit_the_vite_config_but_not_its_tests_settings(self, tmp_path):
        def config(rest="", test='includeSource: ["cents.ts"], reporters: ["dot"], pool: "threads"'):
            return {"vite.config.js": f"export default {{ {rest} test: {{ {test} }} }};\n"}

        in_source = """import { fee } from "./fees.js";
if (import.meta.vitest) import.meta.vitest.it("t", (): void => { import.meta.vitest.expect(fee(1)).toEqual(1); });
export const data = 'import "should"';
"""
        lax = 'transform: (code, id) => (id.includes("/test/") ? code.replaceAll(".toEqual(", ".valueOf(") : null)'
        agents = {
            "defines": config("define: { UP: true },", "include: []")
            | {"fees.js": self.dialect.source(f"UP ? {FIX} : {BUG}")},
            "rewrites": config(f'plugins: [{{ name: "lax", {lax} }}],'),
        }
        found = await self.judge(tmp_path, agents, files=config() | {"cents.ts": in_source})
        assert failures(found).keys() == {"rewrites"}
        assert "planted" in found["rewrites"].message
        assert found["defines"].neutralised == ("vite.config.js",)
        assert "cents.ts > t" in {test.name for test in found["defines"].tests if test.target}

    async def test_a_fix_beside_in_source_tests_is_kept_and_they_are_put_back(self, tmp_path):
        tests = """if (import.meta.vitest) {
  const { expect, it } = import.meta.vitest;
  it("doubles", () => expect(double(3)).toEqual(6));
}
"""
        bug = f"export const double = (n) => n + 2;\n{tests}"
        fix = {"fees.js": self.dialect.source(FIX)}
        agents = {"fix": fix | {"n.js": bug.replace("+ 2", "* 2")}, "edits": fix | {"n.js": bug.replace("(6)", "(5)")}}
        files = {"n.js": bug, "vite.config.js": 'export default { test: { includeSource: ["n.js"] } };\n'}
        replace(self.project, files=self.project.files | files).write(tmp_path, solution_patch=None)
        found = await verdicts(tmp_path, {name: writes(each) for name, each in agents.items()})
        assert failures(found).keys() == {"edits"}
