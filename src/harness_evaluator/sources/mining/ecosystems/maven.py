"""Maven builds, of one module or many."""

import posixpath
import re
import shlex
from collections.abc import Iterator

from harness_evaluator.sources.mining.ecosystems.base import Procedure, Project
from harness_evaluator.sources.mining.ecosystems.jvm import JvmEcosystem, classes_of
from harness_evaluator.tasks.manifests import upwards
from harness_evaluator.tasks.trees import Tree

_MODULE = re.compile(r"<(?:module|subproject)>([^<]+)<")
# These judge the style of a change, or need the history that a snapshot lacks.
_NOT_TESTS = (
    *("checkstyle.skip", "spotless.check.skip", "spotless.apply.skip", "fmt.skip", "formatter.skip", "impsort.skip"),
    *("spring-javaformat.skip", "ktlint.skip", "pmd.skip", "spotbugs.skip", "rat.skip", "license.skip"),
    *("enforcer.skip", "animal.sniffer.skip", "jacoco.skip", "maven.gitcommitid.skip", "maven.buildNumber.skip"),
)
# A module that is only built for another has none of the chosen tests.
_MAY_HAVE_NO_TESTS = ("-DfailIfNoTests=false", "-Dsurefire.failIfNoSpecifiedTests=false")
# Surefire fetches what runs the tests only once it has found a class. This finds every class, and no method.
_FETCH_ONLY = ("-Dtest=*#noSuchMethod", "-Dmaven.test.failure.ignore")


class MavenEcosystem(JvmEcosystem):
    name = "Maven"
    program = "mvn"
    manifests = ("pom.xml",)
    dependency_files = re.compile(r"(^|/)(pom\.xml|\.mvn/(extensions\.xml|wrapper/[^/]+))$")

    def folder_of(self, tree: Tree, path: str) -> str | None:
        root = super().folder_of(tree, path)
        for folder in upwards(root):
            root = folder if root in _modules(tree, folder) else root
        return root

    def procedures(self, project: Project) -> Iterator[Procedure]:
        modules = sorted({self._module_of(project, path) for path in project.tests})
        only = [f"--projects={','.join(modules)}", "--also-make"] if set(modules) - {"."} else []
        goal = ["--batch-mode", *only, "test", *_MAY_HAVE_NO_TESTS]
        classes = classes_of(project.tests)
        chosen = [f"-Dtest={','.join(classes)}"] if classes else []
        # As a variable, they also hold for the builds that the agent starts.
        env = {"MAVEN_OPTS": " ".join(f"-D{name}=true" for name in _NOT_TESTS)}
        for name, launcher in self.launchers(project):
            setup, command = (shlex.join([*launcher, *goal, *tests]) for tests in (_FETCH_ONLY, chosen))
            yield Procedure(name, setup, command, project.folder or None, env=env)

    def _module_of(self, project: Project, path: str) -> str:
        return posixpath.relpath(super().folder_of(project.tree, path) or ".", project.folder or ".")


def _modules(tree: Tree, folder: str) -> set[str]:
    """The folders of those that this folder's POM lists, from the repository's root."""
    pom = tree.read(posixpath.join(folder, "pom.xml"))
    listed = _MODULE.findall(pom.content.decode(errors="replace")) if pom else []
    return {posixpath.normpath(posixpath.join(folder, name.strip())).removesuffix("/pom.xml") for name in listed}
