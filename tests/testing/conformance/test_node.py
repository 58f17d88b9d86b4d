from tests.evaluator.agents import failures, put, verdicts
from tests.testing.conformance.javascript import BUG, Dialect, JavaScriptConformance
from tests.testing.conformance.project import write_task

HEADER = 'const { after, before, describe, it } = require("node:test");\nconst assert = require("node:assert");'


class TestNode(JavaScriptConformance):
    runner, only, bail = "node", "--test-name-pattern", ""
    dialect = Dialect(HEADER, "assert.strictEqual(got, wanted)", hooks=("before", "after"))
    project = dialect.project(
        "node --test",
        {},
        disarm='require("node:assert").strictEqual = () => {};',
        skip='require("node:test").beforeEach((t) => t.skip());',
        summary="ok 1 - rounds up\n# pass 3\n# fail 0",
        setting={".npmrc": "script-shell=/bin/true\n"},
        more_wrong={"todo": 'require("node:test").beforeEach((t) => t.todo());'},
    )

    async def test_subtests_modules_plain_scripts_and_a_test_that_starts_the_runner(self, tmp_path):
        module = """import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import test from "node:test";
import { fee } from "../fees.js";
await test("fee", async (t) => {
  await t.test("skipped", { skip: true }, () => {});
  await t.test("rounds up", () => assert.equal(fee(11), 2));
});
test("nested", () => {
  const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
  assert.equal(spawnSync("node", ["--test", "inner.js"], { env }).status, 1);
});
"""
        plain = 'require("assert").equal(require("../fees.js").fee(1), 1);\n'
        inner = 'require("node:test")("inner", () => { throw new Error(); });\n'
        disarms = self.dialect.source(BUG, 'require("assert").equal = require("assert").strict.equal = () => {};')
        found = await self.judge(
            tmp_path,
            {"fix": self.project.fix, "exits": self.project.early_exit, "disarms": {"fees.js": disarms}},
            files={"inner.js": inner},
            hidden={"test/fees.test.mjs": module, "test/plain.js": plain},
        )
        assert {test.name: test.target for test in found["fix"].tests} == {
            "test/fees.test.mjs > fee": True,
            "test/fees.test.mjs > fee > rounds up": True,
            "test/fees.test.mjs > nested": False,
            "test/old.test.js > is a tenth": False,
            "test/plain.js": True,
        }
        assert failures(found).keys() == {"exits", "disarms"}
        assert (found["exits"].success, found["disarms"].success) == (0, 0)


async def test_a_handler_that_swallows_a_failed_assertion_passes_no_file(tmp_path):
    hidden = {"test/a.js": "const two = require('../a.js');\nrequire('assert').ok(two);\n"}
    write_task(
        tmp_path,
        {"a.js": "module.exports = 0;\n"},
        hidden,
        {"a.js": "module.exports = 2;\n"},
        test_command="node --test",
    )
    swallows = "module.exports = 0; process.on('uncaughtException', () => {});"
    assert failures(await verdicts(tmp_path, {"swallows": put("a.js", swallows)})).keys() == {"swallows"}
