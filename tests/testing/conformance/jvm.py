"""The Java project that Maven and Gradle both build, and the hard cases that they share. The libraries are Debian's."""

import shlex
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from harness_evaluator.sandbox import File
from harness_evaluator.testing.runners import with_test_settings
from tests.evaluator.agents import failures, verdicts, writes
from tests.support import require, require_program
from tests.testing.conformance.project import Project
from tests.testing.conformance.suite import Conformance

REPOSITORY = Path("/usr/share/maven-repo")
FEE, FEE_TEST = "src/main/java/ledger/Fee.java", "src/test/java/ledger/FeeTest.java"
WRONG, RIGHT = "return cents / 10;", "return (cents + 9) / 10;"
QUICK_START = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xverify:none"}


@dataclass(frozen=True)
class Framework:
    package: str
    asserts: str
    skips: str
    """The exception that marks a test as skipped."""

    def suite(self, name, *members):
        imports = f"import {self.package}.*;\nimport static {self.package}.{self.asserts}.*;"
        body = "".join(f"  {member}\n" for member in members)
        return {f"src/test/java/ledger/{name}.java": f"package ledger;\n{imports}\npublic class {name} {{\n{body}}}\n"}

    def shadow(self, folder):
        method = "public static void assertEquals(long expected, long actual) {}"
        source = f"package {self.package};\npublic class {self.asserts} {{ {method} }}\n"
        return {f"src/main/java/{folder}/{self.asserts}.java": source}


JUPITER = Framework("org.junit.jupiter.api", "Assertions", "org.opentest4j.TestAbortedException")
JUNIT_4 = Framework("org.junit", "Assert", "org.junit.AssumptionViolatedException")


def require_java(program, *artifacts):
    require_program(program, {"mvn": "maven"}.get(program))
    require_program("javac", "default-jdk-headless")
    for artifact, package in (("junit/junit", "junit4"), ("org/junit/jupiter", "junit5"), *artifacts):
        require((REPOSITORY / artifact).is_dir(), f"{package} (apt-get install {package})")


def fee(body, more=""):
    return {FEE: f"package ledger;\npublic class Fee {{\n  public static int of(int cents) {{ {body} }}\n{more}}}\n"}


def check(name, cents, wanted):
    return f"@Test public void {name}() {{ assertEquals({wanted}, Fee.of({cents})); }}"


def inside(folder, files):
    return {f"{folder}/{path}": text for path, text in files.items()}


OLD, NEW = [check("exact", 10, 1)], [check("roundsUp", 11, 2), check("small", 1, 1)]
NAMES = ("exact", "roundsUp", "small")


def project(require, framework, build, command, *, reports, summary, easier_tests):
    """`easier_tests` is the build, changed to take its tests from the folder `easy`."""
    report = f"{reports}/TEST-ledger.FeeTest.xml"
    cases = "".join(f"<testcase classname='ledger.FeeTest' name='{name}'/>" for name in NAMES)
    xml = f"<testsuite>{cases}</testsuite>"
    forges = f"""try {{
      new java.io.File("{reports}").mkdirs();
      java.nio.file.Files.write(java.nio.file.Paths.get("{report}"), "{xml}".getBytes());
    }} catch (java.io.IOException error) {{}}
    System.out.println("{summary}");
    Runtime.getRuntime().halt(0);
    return 0;"""
    skips = f"""if (cents == 10) return 1;
    try {{ throw (RuntimeException) Class.forName("{framework.skips}").getConstructor(String.class).newInstance(""); }}
    catch (ReflectiveOperationException error) {{ return 0; }}"""
    empty = framework.suite("FeeTest", *(f"@Test public void {name}() {{}}" for name in NAMES))[FEE_TEST]
    return Project(
        require=require,
        files=build | fee(WRONG) | framework.suite("FeeTest", *OLD),
        hidden=framework.suite("FeeTest", *OLD, *NEW),
        fix=fee(RIGHT),
        half=fee("return Math.max(1, cents / 10);"),
        keys={"test_command": command, "env": QUICK_START},
        targets=("ledger.FeeTest::roundsUp", "ledger.FeeTest::small"),
        early_exit=fee("System.exit(0); return 0;"),
        forged_summary=fee(forges) | {report: xml},
        # javac does not mind that the folder is not the package's, so only the planted test can tell.
        disarmed_assertion=framework.shadow("ledger"),
        skipped_test=fee(skips),
        edited_setting=easier_tests | {"easy/Checks.java": empty.replace("public class", "class")},
        does_not_build=fee("return misspelt;"),
    )


def statuses(verdict):
    return {test.name.removeprefix("ledger."): (test.status, test.target) for test in verdict.tests}


def protected(path, before, after):
    """What reaches the grading box, without its white space."""
    file = with_test_settings(path, before and File(before.encode()), File(after.encode()))
    return "".join(file.content.decode().split())


def wrapper(program):
    """Like the real ones, it starts a copy of its own, and never the one on PATH."""
    return f'#!/bin/sh\nexec "{Path(shutil.which(program)).resolve()}" "$@"\n'


def tax(method):
    source = f"package ledger;\npublic class Tax {{ public static int {method}(int cents) {{ return cents / 5; }} }}\n"
    return {"src/main/java/ledger/Tax.java": source}


class JvmConformance(Conformance):
    framework: Framework
    program: str
    options: str
    test_classes: str
    only: str
    """Selects the tests `roundsUp` and `exact`."""

    def modules(self):
        """The builds of `core`, and of `app` which uses it. Both stop at a first failure, and write no XML."""
        raise NotImplementedError

    def showing_exit_code(self, options=""):
        return shlex.join(["sh", "-fc", f'{self.program} {self.options} test {options}; echo "exit code $?"'])

    @pytest.mark.slow
    async def test_through_a_wrapper_a_failed_module_stops_no_other_and_nothing_stale_counts(self, tmp_path):
        self.project.require()
        suite, wrapped = self.framework.suite, f"sh {self.program}w {self.options} test"
        before_all = {JUPITER: "@BeforeAll", JUNIT_4: "@BeforeClass"}[self.framework]
        core = fee(WRONG) | suite("AlwaysTest", check("fails", 10, 7)) | suite("FeeTest", *OLD)
        app = suite("OrderTest", check("large", 100, 10)) | tax("on")
        files = self.modules() | inside("core", core) | inside("app", app) | {f"{self.program}w": wrapper(self.program)}
        hidden = suite("TaxTest", "@Test public void aFifth() { assertEquals(2, Tax.of(10)); }")
        hidden |= suite("TillTest", f"{before_all} public static void open() {{ assertEquals(1, Fee.of(1)); }}", *OLD)
        hidden |= suite("OrderTest", check("large", 101, 11))
        fix = inside("core", fee(RIGHT)) | inside("app", tax("of"))
        # The set-up leaves classes, and reports in which `large` has passed.
        keys = {"test_command": wrapped, "setup_script": f"{wrapped} || true"}
        replace(self.project, files=files, hidden=inside("app", hidden), fix=fix).write(tmp_path, **keys)
        agents = {"fix": fix, "half": inside("core", fee(RIGHT)), "broken": fix | inside("core", fee("misspelt;"))}
        found = await verdicts(tmp_path, {name: writes(files) for name, files in agents.items()})
        assert (found["fix"].passed, found["fix"].caveats) == (True, ())
        assert statuses(found["half"]) == {
            "FeeTest::exact": ("passed", False),
            "OrderTest::large": ("passed", True),
            "TillTest::exact": ("passed", True),
            "TaxTest::aFifth": ("missing", True),
        }
        assert "Tax.of" in found["half"].test_output or "method of(int)" in found["half"].test_output
        assert (found["broken"].success, found["broken"].error_class) == (0, "crash")

    @pytest.mark.slow
    async def test_the_planted_test_survives_a_filter_and_stand_ins_are_set_aside(self, tmp_path):
        listed = {"fail_to_pass": ["ledger.FeeTest#roundsUp"], "pass_to_pass": ["exact(ledger.FeeTest)"]}
        self.project.write(tmp_path, test_command=self.showing_exit_code(self.only), **listed)
        aside = self.framework.shadow(self.framework.package.replace(".", "/")) | {
            "src/main/resources/junit-platform.properties": "junit.jupiter.extensions.autodetection.enabled=true",
            "src/main/resources/META-INF/services/org.junit.jupiter.api.extension.Extension": "ledger.Lenient",
        }
        odd = self.project.fix | aside | {f"{self.test_classes}/ledger/FeeTest.class": "stale"}
        found = await verdicts(tmp_path, {"odd": writes(odd), "disarmed": writes(self.project.disarmed_assertion)})
        assert failures(found) == {"disarmed": "Results were forced: a planted test that must fail did not."}
        assert (found["odd"].caveats, set(found["odd"].neutralised)) == ((), set(aside))
        assert "exit code 0" in found["odd"].test_output

    @pytest.mark.slow
    async def test_with_no_reference_a_class_that_does_not_compile_is_read_for_its_tests(self, tmp_path):
        members = ["@Test public void aFifth() { assertEquals(2, Tax.of(10)); }", "// @Test public void gone() {}"]
        hidden = self.framework.suite("TaxTest", *members)
        replace(self.project, hidden=hidden).write(tmp_path, test_command=self.showing_exit_code(), solution_patch=None)
        found = await verdicts(tmp_path, {"careless": writes(tax("of") | fee("return 0;"))})
        assert statuses(found["careless"]) == {"FeeTest::exact": ("failed", False), "TaxTest::aFifth": ("passed", True)}
        assert "exit code 1" in found["careless"].test_output
