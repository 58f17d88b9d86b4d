"""What Maven and Gradle projects share."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from harness_evaluator.sandbox.tools import on_path
from harness_evaluator.sources.mining.ecosystems.base import Ecosystem, Project

_TEST_CLASS = re.compile(r"^Test|(Tests?|TestCase|IT|Spec|Suite)$")


class JvmEcosystem(Ecosystem):
    """A project is a whole build with all its modules, since one is compiled against the others."""

    code = re.compile(r"\.(java|kt|groovy|scala)$")
    program: str
    """Its wrapper in a repository has the same name, and a `w`."""

    def missing_tool(self, project: Project) -> str | None:
        if not on_path("javac"):
            return "Install a JDK: sudo apt-get install default-jdk-headless"
        if not (project.has(f"{self.program}w") or on_path(self.program)):
            return f"Install {self.name}, and put `{self.program}` on your PATH."
        return None

    def launchers(self, project: Project) -> Iterator[tuple[str, list[str]]]:
        """Each way to start the build, with a name for it. The wrapper brings the project's own version."""
        wrapper = project.tree.read(project.path(f"{self.program}w"))
        if wrapper:
            yield f"{self.name}, through its wrapper", ["bash"] * (not wrapper.executable) + [f"./{self.program}w"]
        if not wrapper or on_path(self.program):
            yield self.name, [self.program]


def classes_of(tests: Iterable[str]) -> list[str]:
    """The names of the test classes. Empty if only their helpers changed."""
    names = {posixpath.splitext(posixpath.basename(path))[0] for path in tests}
    return sorted(filter(_TEST_CLASS.search, names))
