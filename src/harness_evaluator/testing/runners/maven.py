"""`mvn` and `./mvnw`, with Surefire and Failsafe."""

from xml.parsers import expat

from harness_evaluator.sandbox import HOME, File
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.testing.runners.base import TestInvocation, paths_like
from harness_evaluator.testing.runners.build_files import FilePart, Place, with_settings_of
from harness_evaluator.testing.runners.jvm import FRAMEWORK_SETTINGS, JvmBuild

# The ends of the paths to them. A plugin is named by its artifact, and an execution or a profile by its id.
_SETTINGS = paths_like(
    r"build/(testSourceDirectory|testOutputDirectory|testResources)"
    r"|plugin=maven-(surefire|failsafe)-plugin/(configuration|executions|dependencies)"
    r"|plugin=maven-compiler-plugin/configuration/(skip|testIncludes|testExcludes)"
    r"|execution=default-test(Compile|Resources)"
    r"|properties/(skipTests|skipITs|skipExec|test|it\.test|groups|excludedGroups|argLine)"
    r"|properties/(maven\.test|surefire|failsafe)\.(?!.*version)[^/]*"
)


class Maven(JvmBuild):
    name = "maven"
    program = "mvn"
    programs = r"mvnw?"
    probes = ("for_maven.sh", "MavenProbe.java")
    settings = paths_like(rf"mvnw|\.mvn/.*|{FRAMEWORK_SETTINGS}")
    shared_files = paths_like(r"pom\.xml")

    def hooks(self, invocation: TestInvocation, line: str) -> Files:
        """Every `mvn` reads .mavenrc, also one that is started by its path."""
        return {**super().hooks(invocation, line), f"{HOME}/.mavenrc": File(line.encode())}

    def protect(self, name: str, before: File | None, after: File | None) -> File | None:
        return with_settings_of(before, after, _parse, _is_setting)


def _is_setting(place: Place) -> bool:
    return bool(_SETTINGS.search("/".join(place[-3:])))


def _parse(content: bytes) -> FilePart:
    parser, path = expat.ParserCreate(), [FilePart("", 0)]

    def start(tag: str, _: object) -> None:
        path.append(FilePart(tag, parser.CurrentByteIndex))
        path[-2].children.append(path[-1])

    def end(tag: str) -> None:
        part, at = path.pop(), parser.CurrentByteIndex
        # Expat stands before a closing tag, and after an element that has none.
        is_empty = not part.children and content[at - 2 : at] == b"/>"
        part.inner_end, part.end = (None, at) if is_empty else (at, content.index(b">", at) + 1)
        if tag in ("artifactId", "id") and path[-1].name in ("plugin", "execution", "profile"):
            path[-1].name += "=" + content[part.start : at].partition(b">")[2].strip().decode()

    def refuse(*_: object) -> None:
        raise ValueError("an entity could hide a setting")

    parser.StartElementHandler, parser.EndElementHandler, parser.EntityDeclHandler = start, end, refuse
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(str(error)) from error
    return path[0]
