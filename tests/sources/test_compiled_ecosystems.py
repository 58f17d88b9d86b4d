"""Go, Cargo, Maven and Gradle: what each ecosystem tells from a project's files is run with the real tool."""

import pytest

from harness_evaluator.config import Limits
from harness_evaluator.sources.mining.ecosystems.base import Project
from harness_evaluator.sources.mining.procedures import package_of
from harness_evaluator.tasks import repositories
from harness_evaluator.tasks.snapshot import prepare_snapshot
from harness_evaluator.testing.runners import base
from harness_evaluator.testing.suite import run_suite
from tests.support import require_program
from tests.tasks.projects import task_on, write
from tests.testing.conformance import jvm, test_gradle, test_maven
from tests.testing.conformance.project import patch


async def told(folder, files, tests):
    tree = await repositories.export(None, task_on(write(folder, files)))
    package = package_of(tree, next(iter(tests)))
    return package.ecosystem, Project(tree, package.folder, tuple(tests), "1")


async def procedures(folder, files, *tests):
    ecosystem, project = await told(folder, files, tests)
    return list(ecosystem.procedures(project))


async def passing(sandbox, folder, files, hidden):
    """The tests that pass under the first procedure. None may fail."""
    first, *_ = await procedures(folder, files, *hidden)
    keys = {key: getattr(first, key) for key in ("setup_script", "test_command", "workdir")}
    task = task_on(folder, test_patch=patch(files, hidden), env=first.env | jvm.QUICK_START, **keys)
    run = await run_suite(sandbox, await prepare_snapshot(sandbox, task), {}, Limits())
    assert not run.failing, run.output
    return set(run.named(base.TestStatus.PASSED))


def go_test(package, body):
    return f'package {package}\n\nimport "testing"\n\nfunc TestIt(t *testing.T) {{ {body} }}\n'


async def test_go_tests_the_changed_package_of_a_workspace_whatever_vet_says(sandbox, tmp_path):
    require_program("go", "golang-go")
    files = {
        "go.work": "go 1.18\nuse ./app\nuse ./rates\n",
        "rates/go.mod": "module example.com/rates\ngo 1.18\n",
        "rates/rates.go": "package rates\nconst Step = 10\n",
        "app/go.mod": "module example.com/app\ngo 1.18\n",
        "app/fee/fee.go": 'package fee\nimport "example.com/rates"\nconst Step = rates.Step\n',
        "app/other/other_test.go": go_test("other", "t.Fail()"),
    }
    hidden = {"app/fee/fee_test.go": go_test("fee", 't.Logf("%s", Step)')}
    assert await passing(sandbox, tmp_path, files, hidden) == {"example.com/app/fee::TestIt"}


async def test_go_fetches_nothing_for_a_vendored_module_and_takes_test_data_for_its_package(tmp_path):
    files = {"go.mod": "module a\nrequire b.org/c v1.0.0\n", "vendor/modules.txt": "", "p/testdata/m/go.mod": ""}
    (only,) = await procedures(tmp_path, files, "p/testdata/m/x_test.go")
    assert (only.setup_script, only.test_command, only.workdir) == (None, "go test -vet=off -mod=vendor ./p", None)


@pytest.mark.parametrize(
    ("program", "manifest", "text", "test", "name"),
    [
        ("go", "go.mod", "\ufeffmodule a\r\n\r\ngo {}\r\n", "a_test.go", "Go"),
        ("cargo", "Cargo.toml", "[package]\nrust-version = '{}'\n", "tests/a.rs", "Rust"),
    ],
)
async def test_a_compiler_that_is_missing_or_too_old_is_named(
    tmp_path, monkeypatch, program, manifest, text, test, name
):
    require_program(program)
    ecosystem, ahead = await told(tmp_path / "ahead", {manifest: text.format("1.999")}, [test])
    _, behind = await told(tmp_path / "behind", {manifest: text.format("1.9")}, [test])
    assert ecosystem.missing_tool(ahead).startswith(f"Install {name} 1.999 or later")
    assert ecosystem.missing_tool(behind) is None
    monkeypatch.setenv("PATH", str(tmp_path))
    assert f"`{program}` on your PATH" in ecosystem.missing_tool(behind)


async def test_cargo_tests_the_changed_targets_of_a_member_with_its_features(sandbox, tmp_path):
    require_program("cargo")
    manifest = "[package]\nname = 'fee'\nversion = '1.0.0'\nedition = '2021'\n[features]\nround = []\nnightly = []\n"
    source = '#![deny(warnings)]\nfn unused() {}\n#[cfg(feature = "nightly")]\ncompile_error!("unstable");\n'
    files = {
        "Cargo.toml": "[workspace]\nmembers = ['fee']\n",
        "fee/Cargo.toml": manifest,
        "fee/src/lib.rs": source,
        "fee/tests/other.rs": "#[test]\nfn fails() { panic!() }\n",
    }
    hidden = {"fee/tests/round.rs": '#[cfg(feature = "round")]\n#[test]\nfn up() {}\n'}
    assert await passing(sandbox, tmp_path, files, hidden) == {"fee/tests/round.rs::up"}


@pytest.mark.parametrize(
    ("test", "options"),
    [
        ("src/cart.rs", "--lib"),
        ("src/bin/till.rs", "--bins --lib"),
        ("tests/all/cart.rs", "--test=all"),
        ("tests/common/mod.rs", "--tests"),
        ("checks/slow.rs", "--test=slow --features=unstable"),
    ],
)
async def test_cargo_finds_the_target_of_a_file_and_honours_the_lock(tmp_path, test, options):
    manifest = "[package]\n[[test]]\nname = 'slow'\npath = 'checks/slow.rs'\nrequired-features = ['unstable']\n"
    files = {"Cargo.toml": manifest, "Cargo.lock": "", "src/lib.rs": "", "tests/all/main.rs": ""}
    first, *_ = await procedures(tmp_path, files, test)
    assert (first.setup_script, first.test_command) == ("cargo fetch --locked", f"cargo test {options}")


def two_modules(framework):
    """`app` uses `core`, and each has a test that fails."""
    failing = framework.suite("AlwaysTest", jvm.check("fails", 10, 7))
    files = jvm.inside("core", jvm.fee(jvm.RIGHT) | failing) | jvm.inside("app", failing)
    return files, jvm.inside("app", framework.suite("FeeTest", jvm.check("roundsUp", 11, 2)))


@pytest.mark.slow
async def test_maven_tests_the_changed_class_of_a_module_through_the_wrapper(sandbox, tmp_path):
    test_maven.require_maven()
    files, hidden = two_modules(jvm.JUPITER)
    files |= test_maven.TestMaven().modules() | {".mvn/maven.config": test_maven.OPTIONS, "mvnw": jvm.wrapper("mvn")}
    assert await passing(sandbox, tmp_path, files, hidden) == {"ledger.FeeTest::roundsUp"}


@pytest.mark.slow
async def test_gradle_tests_the_changed_class_of_a_project_that_has_another_name(sandbox, tmp_path):
    test_gradle.require_gradle()
    files, hidden = two_modules(jvm.JUNIT_4)
    files |= test_gradle.TestGradle().modules()
    files["settings.gradle"] += "project(':app').name = 'shop-app'\n"
    assert await passing(sandbox, tmp_path, files, hidden) == {"ledger.FeeTest::roundsUp"}


async def test_gradle_names_the_task_of_each_project_and_source_set(tmp_path):
    tests = ("src/test/java/ATest.java", "libs/b/src/integrationTest/kotlin/src/BTest.kt")
    first, *_ = await procedures(tmp_path, {"settings.gradle.kts": "", "gradlew": ""}, *tests)
    tasks = ":test --tests '*ATest' :libs:b:integrationTest --tests '*BTest'"
    assert first.test_command == f"bash ./gradlew --no-daemon {tasks}"
