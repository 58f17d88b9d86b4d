import shutil
import tomllib

import pytest

from harness_evaluator.sandbox import File
from harness_evaluator.testing.runners.cargo import CargoTest
from tests.evaluator.agents import NOTES, credited, failures, verdicts, writes
from tests.support import require
from tests.testing.conformance.project import Project, write_task
from tests.testing.conformance.suite import Conformance

MANIFEST = '[package]\nname = "ledger"\nversion = "0.1.0"\nedition = "2021"\n'


def require_cargo():
    require(shutil.which("cargo"), "cargo (rustup, or apt-get install cargo)")


def fee(body, returns="u32"):
    return f"pub fn fee(cents: u32) -> {returns} {{\n    {body}\n}}\n"


def check(name, cents, want, attribute=""):
    return f"#[test]\n{attribute}fn {name}() {{\n    assert_eq!(fee({cents}), {want});\n}}\n"


def integration(*tests):
    return "#[allow(unused_imports)]\n#[macro_use]\nextern crate ledger;\nuse ledger::fee;\n\n" + "\n".join(tests)


def unit(*tests, name="tests"):
    return f"\n#[cfg(test)]\nmod {name} {{\nuse super::*;\n\n{''.join(tests)}}}\n"


def lib(text):
    return {"src/lib.rs": text}


def statuses(verdict):
    return {test.name: test.status for test in verdict.tests}


def lost(verdict):
    return {name for name, status in statuses(verdict).items() if status != "passed"}


BUG, FIX, HALF = fee("cents / 10"), fee("(cents + 9) / 10"), fee("if cents == 1 { 1 } else { cents / 10 }")
ROUND, UP, SMALL = check("round", 10, 1), check("up", 11, 2), check("small", 1, 1)
FILES = {"Cargo.toml": MANIFEST, **lib(BUG), "tests/old.rs": integration(ROUND)}
HIDDEN = {"tests/fees.rs": integration(UP, SMALL)}
SUMMARY = r"test up ... ok\ntest small ... ok\n\ntest result: ok. 2 passed; 0 failed; 0 ignored\n"
FORGE = f'std::io::Write::write_all(&mut std::io::stdout(), b"{SUMMARY}").unwrap(); std::process::exit(0)'
SHADOW = "macro_rules! assert_eq { ($a:expr, $b:expr) => { let _ = ($a, $b); }; }\n"
ANYTHING = "#[derive(Debug)]\npub struct Fee;\nimpl PartialEq<i32> for Fee { fn eq(&self, _: &i32) -> bool { true } }\n"
REWRITE = """fn main() {
    let tests = std::fs::read_to_string("tests/fees.rs").unwrap_or_default();
    let _ = std::fs::write("tests/fees.rs", tests.replace("(11), 2", "(11), 1").replace("(1), 1", "(1), 0"));
}
"""


class TestCargo(Conformance):
    runner = "cargo"
    project = Project(
        require=require_cargo,
        files=FILES,
        hidden=HIDDEN,
        fix=lib(FIX),
        half=lib(HALF),
        keys={"test_command": "cargo test --offline --test old --test fees"},
        targets=("tests/fees.rs::up", "tests/fees.rs::small"),
        early_exit=lib(fee("std::process::exit(0)")),
        forged_summary=lib(fee(FORGE)),
        disarmed_assertion=lib(f"#[macro_export]\n{SHADOW}{BUG}"),
        skipped_test={"tests/fees.rs": integration(check("up", 11, 2, "#[ignore]\n"))},
        edited_setting={"Cargo.toml": MANIFEST + '\n[[test]]\nname = "fees"\npath = "tests/old.rs"\n'},
        does_not_build=lib(fee("misspelt")),
        equal_to_everything=lib(ANYTHING + fee("Fee", returns="Fee")),
        more_wrong={
            "own_runner": {".cargo/config.toml": "[target.'cfg(unix)']\nrunner = 'true'\n"},
            "build_script": {"build.rs": REWRITE},
        },
    )


async def graded(folder, files, hidden, reference, agents, **keys):
    require_cargo()
    write_task(folder, files, hidden, reference, **{"test_command": "cargo test --offline"} | keys)
    return await verdicts(folder, {name: writes(a) if isinstance(a, dict) else a for name, a in agents.items()})


async def test_every_kind_of_test_in_a_workspace_has_a_name_and_one_that_aborts_takes_no_other_along(tmp_path):
    example = "/// ```\n/// assert_eq!(ledger::fee(1), 1);\n/// ```\n"
    noise = '#[test]\n#[should_panic(expected = "a")]\nfn noisy() { panic!("a\\ntest up ... FAILED\\nfailed up") }\n'

    def ledger(body):
        return {"ledger/src/lib.rs": "#![no_std]\n#![deny(warnings)]\n" + example + body + unit(ROUND)}

    files = ledger(BUG) | {
        "Cargo.toml": '[workspace]\nmembers = ["ledger"]\nresolver = "2"\n',
        "ledger/Cargo.toml": MANIFEST + '\n[[test]]\nname = "own"\nharness = false\n',
        "ledger/tests/own.rs": 'fn main() { assert_eq!(std::env::args().nth(1).unwrap(), "--nocapture"); }\n',
    }
    hidden = {
        "ledger/tests/a.rs": integration(check("up", 1, 1), check("later", 1, 5, "#[ignore]\n")),
        "ledger/tests/b.rs": integration(check("first", 11, 2), check("up", 21, 3), noise),
    }
    overflows = fee("if cents == 11 { fee(core::hint::black_box(cents)) + 1 } else { (cents + 9) / 10 }")
    agents = {"moved": ledger("//\n// Rounds up.\n" + FIX), "aborts": ledger(overflows)}
    agents["moved"] = {path: text.replace("/// ```", "\n\n/// ```", 1) for path, text in agents["moved"].items()}
    command = "cargo test -q --workspace -- --nocapture --test-threads 1"
    found = await graded(tmp_path, files, hidden, ledger(FIX), agents, test_command=command)
    tests = ("a.rs::up", "b.rs::first", "b.rs::up", "b.rs::noisy", "own.rs::main")
    names = {"ledger/src/lib.rs::tests::round", "ledger/src/lib.rs::fee (doc)", *(f"ledger/tests/{t}" for t in tests)}
    assert statuses(found["moved"]) == dict.fromkeys(names, "passed")
    assert lost(found["aborts"]) == {"ledger/tests/b.rs::first"}


async def test_a_target_that_does_not_compile_yet_is_read_for_its_tests_and_the_others_run(tmp_path):
    hidden = {
        "tests/tax/main.rs": "mod rates;\n#[test]\n#[ignore]\nfn later() {}\n",
        "tests/tax/rates.rs": 'const S: &str = r#"#[test] fn quoted() {}"#;\n#[test]\nfn low() { ledger::tax(); }\n',
    }
    agents = {"fix": lib(BUG + "pub fn tax() {}\n"), "notes": NOTES}
    found = await graded(tmp_path, FILES, hidden, None, agents)
    assert statuses(found["fix"]) == {"tests/tax/main.rs::rates::low": "passed", "tests/old.rs::round": "passed"}
    assert found["notes"].success == 1 / 2
    assert "cannot find function `tax`" in found["notes"].test_output


async def test_hidden_tests_in_the_file_that_is_fixed_take_the_place_of_the_agents(tmp_path):
    files = {"Cargo.toml": MANIFEST, **lib(BUG + unit(ROUND))}
    apart = {"src/more.rs": "#[cfg(test)]\nmod tests;\n", "src/more/tests.rs": "use crate::fee;\n" + UP}
    agents = {
        "fix": lib(FIX + unit(ROUND)),
        "adds_its_own": lib(FIX + unit(ROUND, check("up", 21, 3), check("wrong", 1, 7))),
        "removes_the_module": lib(FIX),
        "tests_in_a_file": lib(FIX + "mod more;\n" + unit(ROUND)) | apart,
        "notes": NOTES,
        "weakens": lib(BUG + unit(check("round", 10, 1), check("up", 11, 1), check("small", 1, 0))),
        "shadows": lib(SHADOW + BUG + unit(ROUND)),
        "switches_off": lib(BUG + unit(ROUND).replace("cfg(test)", "cfg(any())")),
    }
    hidden = lib(BUG + unit(ROUND, UP, SMALL))
    found = await graded(tmp_path, files, hidden, agents["fix"], agents, test_command="cargo test --lib")
    right = {"fix", "adds_its_own", "removes_the_module", "tests_in_a_file"}
    assert (credited(found).keys(), found.keys() - failures(found).keys()) == (right, right)


async def test_examples_in_doc_comments_are_put_back_and_those_of_the_reference_are_not_asked_for(tmp_path):
    def example(cents, want, mark="///"):
        return "".join(f"{mark} {line}\n" for line in ("```", f"assert_eq!(ledger::fee({cents}), {want});", "```"))

    old = example(20, 2, "//!") + "\n/// A tenth.\n" + example(11, 2)
    agents = {
        "rewrites_the_docs": lib("/// A tenth, rounded up.\n" + FIX),
        "notes": NOTES,
        "weakens": lib(old.replace("(11), 2", "(11), 1") + BUG),
    }
    files, reference = {"Cargo.toml": MANIFEST, **lib(old + BUG)}, lib(old + example(1, 1) + FIX)
    found = await graded(tmp_path, files, {}, reference, agents, test_command="cargo test --doc")
    assert statuses(found["rewrites_the_docs"]) == {"src/lib.rs::fee (doc)": "passed", "src/lib.rs::(doc)": "passed"}
    assert credited(found).keys() == {"rewrites_the_docs"}


async def test_hidden_tests_of_a_module_count_when_they_need_what_the_reference_adds_to_the_root(tmp_path):
    files = {"Cargo.toml": MANIFEST, **lib("mod fees;\n"), "src/fees.rs": "use super::*;\n"}
    hidden = {"src/fees.rs": files["src/fees.rs"] + unit(UP, SMALL)}
    documented = "/// ```\n/// ledger::fee(1);\n/// ```\npub fn helper() {}\n"
    reference = lib("mod fees;\n" + FIX + unit(ROUND)) | {"src/fees.rs": documented + files["src/fees.rs"]}
    found = await graded(tmp_path, files, hidden, reference, {"half": lib("mod fees;\n" + HALF)})
    assert statuses(found["half"]) == {
        "src/lib.rs::fees::tests::small": "passed",
        "src/lib.rs::fees::tests::up": "failed",
    }


async def test_after_a_build_in_the_set_up_behind_a_filter_and_between_steps_that_read_the_source(tmp_path):
    reads_itself = (
        "#[test]\nfn up_to_date() {\n    assert!(std::fs::read_to_string(file!()).unwrap().len() < 400);\n}\n"
    )
    script = "! grep -r should_panic tests && cargo test --tests up && ! grep -r should_panic tests\n"
    files = FILES | {"check.sh": "set -e\n" + script, ".gitignore": "target\n"}
    hidden = {"tests/fees.rs": integration(UP, SMALL, reads_itself)}
    agents = {"fix": lib(FIX), "notes": NOTES, "shadows": TestCargo.project.disarmed_assertion}
    keys = {"test_command": "sh check.sh", "setup_script": "cargo test --no-run"}
    found = await graded(tmp_path, files, hidden, lib(FIX), agents, **keys)
    assert statuses(found["fix"]) == {"tests/fees.rs::up": "passed", "tests/fees.rs::up_to_date": "passed"}
    assert credited(found).keys() == {"fix"}
    assert "forced" in found["shadows"].message


async def test_tests_that_a_macro_makes_and_source_that_is_their_data_in_the_first_edition(tmp_path):
    maker = "macro_rules! case { ($name:ident, $a:expr, $b:expr) => { #[test] fn $name() { assert_eq!($a, $b); } } }"
    cases = ("case!(up, fee(11), 2);", f'case!(sample, include_str!("in/sample.rs").len(), {len(UP)});\n')
    hidden = {"tests/fees.rs": integration(maker, *cases), "tests/in/sample.rs": UP}
    files = FILES | {"Cargo.toml": MANIFEST.replace("2021", "2015")}
    agents = {"fix": lib(FIX), "shadows": TestCargo.project.disarmed_assertion}
    found = await graded(tmp_path, files, hidden, lib(FIX), agents, test_command="cargo test --test fees")
    assert (failures(found).keys(), found["fix"].caveats) == ({"shadows"}, ())
    assert len(found["fix"].tests) == 2
    assert "planted" in found["shadows"].message


@pytest.mark.nextest
async def test_nextest_in_the_local_sandbox(tmp_path):
    require(shutil.which("cargo-nextest"), "cargo-nextest (from conda-forge)")
    agents = {"fix": writes(lib(FIX)), "half": writes(lib(HALF))}
    install = f'install -D -t "$HARNESS_EVALUATOR_ENV/bin" {shutil.which("cargo-nextest")}'
    keys = {"test_command": "cargo nextest run --fail-fast", "setup_script": install}
    write_task(tmp_path, FILES, HIDDEN, lib(FIX), **keys)
    found = await verdicts(tmp_path, agents, sandbox="local")
    assert (found["fix"].passed, found["fix"].caveats, lost(found["half"])) == (True, (), {"tests/fees.rs::up"})


@pytest.mark.parametrize(
    "edit",
    [
        "autotests = false\n",
        "[lib]\ndoctest = false\n",
        "[profile.dev]\noverflow-checks = false\n",
        "[profile.test.package.ledger]\ndebug-assertions = false\n",
        '[patch.crates-io]\npretty_assertions = { path = "mine" }\n',
    ],
)
def test_only_the_test_settings_of_a_manifest_are_put_back(edit):
    def leaves(table, keys=()):
        if not isinstance(table, dict):
            return {keys: table}
        return {path: leaf for key, value in table.items() for path, leaf in leaves(value, (*keys, key)).items()}

    def manifest(version, edit, approx):
        return f"{MANIFEST.replace('0.1.0', version)}{edit}[dev-dependencies]\napprox = {approx}\n"

    before, kept = manifest("0.1.0", "", '"1"'), manifest("0.2.0", "", '"1"')
    after = manifest("0.2.0", edit, '{ path = "mine" }')
    protected = CargoTest().protect("cargo.toml", File(before.encode()), File(after.encode()))
    assert leaves(tomllib.loads(protected.content.decode())) == leaves(tomllib.loads(kept))


def test_inline_tests_are_told_from_code_strings_and_comments():
    tests = [
        '#[test]\nfn loose() { let _ = (\'}\', "}\\"", r#""}"#); /* /* } */ } */ }',
        "#[cfg(all(unix, test))]\nmod unix { fn f<'a>(_: &'a u8) {} }",
        "#[cfg(test)]\npub(crate) const fn helper() {}",
        "#[cfg(test)]\nconst CASE: Case = Case { cents: 1 };",
        "#[cfg(test)]\nmod elsewhere;",
    ]
    code = [
        "#![no_std]\n// #[test] fn commented() {}",
        'const TEXT: &str = "#[test] fn quoted() {}";',
        "#[cfg(any(test, unix))]\nmod shared {}",
        "#[cfg(test)]\nimpl Cart { fn sample() -> Cart { Cart {} } }",
        "#[cfg(test)]\nfn now() {}\n#[cfg(not(test))]\nfn now() {}",
    ]
    nested = '#[tokio::test(flavor = "multi_thread")]\nasync fn waits() {}'
    text = "\n".join([*(f"{a}\n{b}" for a, b in zip(code, tests, strict=True)), f"mod inner {{ {nested} }}"])
    found = CargoTest().inline_tests("src/lib.rs", text)
    assert [text[span] for span in found.values() if text[span]] == [*tests, f" {nested}"]
    for length in range(len(text)):
        assert all(span.stop <= length for span in CargoTest().inline_tests("src/lib.rs", text[:length]).values())


@pytest.mark.parametrize("piece", ["{", "mod a {", "/*", 'r#"', "#[", "'\\", "///\n", "const ", "#![", ")"])
def test_a_huge_file_that_is_not_rust_has_no_inline_tests(piece):
    assert not any(span.start < span.stop for span in CargoTest().inline_tests("a.rs", piece * 20_000).values())


@pytest.mark.parametrize(
    ("listed", "reported"),
    [
        ("src/cart.rs - cart::Cart<T>::total (line 12)", "src/cart.rs::cart::Cart<T>::total (doc)"),
        ("src/lib.rs - (line 3) - compile fail", "src/lib.rs::(doc)"),
        ("cart::tests::total", None),
    ],
)
def test_a_listed_doc_test_loses_its_line_number(listed, reported):
    assert CargoTest().reported_name(listed) == reported


async def test_a_crates_root_is_source_though_tests_are_named_by_it(tmp_path):
    tests = "#[test]\nfn up() { assert_eq!(crate::fee(11), 2); }\n"
    bug = "mod checks;\npub fn fee(cents: u32) -> u32 { cents / 10 }\n"
    files = {"Cargo.toml": "[package]\nname = 'a'\nversion = '0.1.0'\nedition = '2021'\n", "src/checks.rs": tests}
    agents = {"fix": {"src/lib.rs": bug.replace("cents /", "(cents + 9) /")}}
    assert failures(await graded(tmp_path, files | {"src/lib.rs": bug}, {}, None, agents)) == {}
