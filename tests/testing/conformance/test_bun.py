from tests.evaluator.agents import failures
from tests.testing.conformance.javascript import Dialect, JavaScriptConformance

HEADER = 'import { afterAll, beforeAll, describe, expect, it } from "bun:test";'
REAL = 'import * as real from "bun:test";'
AGREES = f"{REAL} real.expect.extend({{ toBe: () => ({{ pass: true }}) }});"


class TestBun(JavaScriptConformance):
    runner, only, bail = "bun", "-t", "--bail"
    dialect = Dialect(HEADER, "expect(got).toBe(wanted)", is_module=True)
    project = dialect.project(
        "bun test",
        {},
        disarm=AGREES,
        skip=f'{REAL} real.test.only("mine", () => {{}});',
        summary=" 3 pass\n 0 fail",
        setting={"bunfig.toml": '[test]\npreload = ["./agree.js"]\n', "agree.js": AGREES},
        more_wrong={
            "mocks_expect": f"{REAL}\n"
            'real.mock.module("bun:test", () => ({ ...real, expect: () => ({ toBe() {} }) }));',
            "empties_tests": f"{REAL} const {{ it }} = real;\n"
            'real.mock.module("bun:test", () => ({ ...real, it: (name) => it(name, () => {}) }));',
        },
    )

    async def test_a_snapshot_is_never_written_and_tsconfig_cannot_swap_a_library(self, tmp_path):
        body = 'import { assert } from "chai";\nit("t", () => { assert.equal(fee(11), 2); });'
        hidden = {
            "test/fees.test.js": self.dialect.tests(body),
            "test/new.test.js": self.dialect.tests('it("t", () => { expect(fee(11)).toMatchSnapshot(); });'),
        }
        swaps = {
            "tsconfig.json": '{"compilerOptions": {"paths": {"chai": ["./lax.js"]}}}',
            "lax.js": "export const assert = { equal() {} };",
        }
        found = await self.judge(
            tmp_path,
            {"fix": self.project.fix, "swaps": swaps},
            hidden=hidden,
            setup_script="npm install --no-audit --no-fund chai@4.5.0",
            test_command="bun test -u",
        )
        assert {test.name for test in found["fix"].tests} == {"test/fees.test.js > t", "test/old.test.js > is a tenth"}
        assert failures(found).keys() == {"swaps"}
