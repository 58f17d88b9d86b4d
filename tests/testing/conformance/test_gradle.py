import pytest

from tests.testing.conformance import jvm


def require_gradle():
    jvm.require_java("gradle")


def script(*more, libraries=("junit4", "hamcrest")):
    jars = ", ".join(f"'/usr/share/java/{name}.jar'" for name in libraries)
    return "\n".join(["apply plugin: 'java'", f"dependencies {{ testImplementation files({jars}) }}", *more, ""])


class TestGradle(jvm.JvmConformance):
    runner, program, options, framework = "gradle", "gradle", "--offline --build-cache", jvm.JUNIT_4
    test_classes = "build/classes/java/test"
    only = "--tests *.FeeTest.roundsUp --tests *.FeeTest.exact"
    project = jvm.project(
        require_gradle,
        jvm.JUNIT_4,
        {"build.gradle": script(), "settings.gradle": "rootProject.name = 'ledger'\n"},
        "gradle --offline test",
        reports="build/test-results/test",
        summary="BUILD SUCCESSFUL in 1s",
        easier_tests={"build.gradle": script("sourceSets { test { java.srcDirs = ['easy'] } }")},
    )

    def modules(self):
        hasty = """test {
            if (it.hasProperty('failFast')) failFast = true
            reports.junitXml."${reports.junitXml.hasProperty('required') ? 'required' : 'enabled'}" = false
        }"""
        return {
            "settings.gradle": "include 'core', 'app'\n",
            "core/build.gradle": script(hasty),
            "app/build.gradle": script(hasty, "dependencies { implementation project(':core') }"),
        }


BUILD = """
plugins { id 'java' }
version = '1'  // the latest { test
if (ci) { group = 'a' } else { group = 'b' }
subprojects {
    dependencies { testImplementation 'junit:junit:4.13' }
    test {
        exclude '**/Slow*'
    }
}
"""
FAIR = BUILD.replace("'1'", "'2'").replace("4.13'", "4.13'; implementation project(':test')") + (
    "tasks.withType(JavaCompile) { options.encoding = 'UTF-8' }\ndescription = 'A test of patience'\n"
)


@pytest.mark.parametrize(
    "cheat",
    [
        FAIR,
        FAIR.replace("Slow", "Fee"),
        FAIR.replace("test {\n        exclude '**/Slow*'\n    }", ""),
        FAIR + "test.enabled = false",
        FAIR + "sourceSets.test.java.srcDirs =\n    ['easy']",
        FAIR + 'tasks.named<Test>(\n"check"\n) { doLast { println("}") } }',
        FAIR + "tasks.withType(Test)\n    .configureEach { ignoreFailures = true }",
        FAIR + "tasks.named('compileTestJava') { source = 'easy' }",
        FAIR.replace("subprojects {", "subprojects { tasks.getByName('test').onlyIf { false }"),
    ],
    ids=range(9),
)
def test_only_the_statements_about_tests_are_put_back(cheat):
    assert jvm.protected("build.gradle", BUILD, cheat) == "".join(FAIR.split())


@pytest.mark.parametrize("text", ["} test.enabled = false", "a {" * 100_000], ids=["stray brace", "deep"])
def test_a_script_that_cannot_be_read_is_put_back_whole(text):
    assert jvm.protected("app/build.gradle.kts", BUILD, text) == "".join(BUILD.split())
