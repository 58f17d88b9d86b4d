import json

from tests.evaluator.agents import failures
from tests.testing.conformance.javascript import BUG, Dialect, JavaScriptConformance

AGREES = "expect.extend({ %s: () => ({ pass: true }) });"


class TestJest(JavaScriptConformance):
    runner, only, bail = "jest", "-t", "--bail"
    dialect = Dialect("", "expect(got).toEqual(wanted)")
    project = dialect.project(
        "npx jest",
        {"jest": "29.7.0"},
        disarm=AGREES % "toEqual",
        skip='it.only("mine", () => {});',
        summary="Tests:       3 passed, 3 total",
        setting={"jest.config.js": 'module.exports = { testPathIgnorePatterns: ["fees"] };\n'},
        wildcard="({ asymmetricMatch: () => true, $$typeof: Symbol.for('jest.asymmetricMatcher') })",
        more_wrong={"replaces_it": "const real = it; global.it = (name) => real(name, () => {});"},
    )

    async def test_projects_in_workers_with_snapshots_and_a_coverage_floor(self, tmp_path):
        projects = [{"displayName": name, "testMatch": [f"**/{name}.test.js"]} for name in ("old", "fees")]
        config = {"projects": projects, "collectCoverage": True, "coverageThreshold": {"global": {"functions": 100}}}
        hidden = {
            "test/fees.test.js": self.dialect.tests('it("t", () => { expect(fee(11)).toMatchSnapshot(); });'),
            "test/__snapshots__/fees.test.js.snap": "// Jest Snapshot v1, https://goo.gl/fbAQLP\n\n"
            "exports[`t 1`] = `2`;\n",
        }
        agents = {
            "uncovered": {"fees.js": self.project.fix["fees.js"] + "exports.unused = () => {};\n"},
            "half": self.project.half,
            "agrees": {"fees.js": self.dialect.source(BUG, AGREES % "toMatchSnapshot")},
        }
        files = {"jest.config.json": json.dumps(config)}
        found = await self.judge(tmp_path, agents, files=files, hidden=hidden, test_command="npx jest -u -w 2")
        assert failures(found).keys() == {"half", "agrees"}
        assert "coverage threshold" in found["uncovered"].test_output
