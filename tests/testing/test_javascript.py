"""What the JavaScript runners read from files, with no runner started."""

import json

import pytest

from harness_evaluator.sandbox import File
from harness_evaluator.testing.runners.javascript_source import MAX_SOURCE_CHARACTERS, declared_titles
from harness_evaluator.testing.runners.vitest import Vitest

SCRIPTS = {"test": "run-s unit:* && npm run clean", "unit:a": "jest", "clean": "rm x", "start": "node a", "ci": "x"}
MANIFEST = {"version": "1.0.0", "scripts": SCRIPTS, "ava": {"files": ["a"]}}


def protected(name, before, after):
    return Vitest().protect(name, File(before.encode()), File(after.encode())).content.decode()


@pytest.mark.parametrize("name", ["test", "pretest", "posttest", "unit:a", "unit:new", "clean", "ci", "preci"])
def test_a_script_that_tests_could_run_is_put_back_and_other_edits_stay(name):
    kept = MANIFEST | {"version": "2.0.0", "scripts": SCRIPTS | {"start": "node b", "migrate": "node m"}}
    edited = kept | {"scripts": kept["scripts"] | {name: "true"}, "ava": {}, "tap": {}, "jest": {}}
    assert json.loads(protected("package.json", json.dumps(MANIFEST), json.dumps(edited))) == kept


def test_a_manifest_with_the_same_test_settings_stays_as_it_was_written():
    edited = json.dumps(MANIFEST | {"dependencies": {"a": "1"}}, indent=7)
    assert protected("package.json", json.dumps(MANIFEST), edited) == edited


@pytest.mark.parametrize(
    ("before", "after", "wanted"),
    [
        ("f({ test: { a: 1 } })", "f({ b: '}', test: { a: 2 }, c })", "f({ b: '}', test: { a: 1 }, c })"),
        ("f({})", "f({ b, 'test': mine })", "f({ b, test: {} })"),
        ("f({})", "f({ rules: [{ test: /[(]/ }] }) // test: 1", "f({ rules: [{ test: /[(]/ }] }) // test: 1"),
        ("f({ test: {} })", "f({ test: {}, ...{ test } })", "f({ test: {} })"),
    ],
)
def test_only_the_test_key_of_a_vite_config_is_put_back(before, after, wanted):
    assert protected("vite.config.ts", before, after) == wanted


def test_titles_are_read_from_the_source():
    source = """import {
  fee,
} from "./fees"
const pattern = /["(]/ /* it("in a comment", () => {}) */
describe('fee', function () {
  beforeEach(() => reset())
  it(`isn't zero`, async () => { expect(fee(1) / 2).toBe(")") }); it("b", check)
  it.skip("skipped", () => {})
})
test("c", () => {})
"""
    assert declared_titles(source) == [("fee", "isn't zero"), ("fee", "b"), ("c",)]


@pytest.mark.parametrize(
    "unsure",
    [
        'it.each([1])("b %d", f)',
        "it(`b ${c}`, f)",
        'it("b" + c, f)',
        'it("b", { skip }, f)',
        'it("b")',
        "sharedCases(fee)",
        '[1, 2].forEach((n) => it("b" + n, f))',
        '(() => it("b", f))()',
        'const made = cases.map((n) => it("b" + n, f))',
        'for (const n of all) it("b", f)',
        'describe("g", cases)',
        "})",
        *(pytest.param(sign * (MAX_SOURCE_CHARACTERS // 20), id=sign) for sign in ("(", "(/[", "(/*", "(`")),
    ],
)
def test_no_title_is_read_if_some_could_be_missed(unsure):
    assert declared_titles(f'it("a", f);\n{unsure}') == []
