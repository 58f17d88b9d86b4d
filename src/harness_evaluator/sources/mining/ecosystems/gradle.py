"""Gradle builds, of one project or many."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator

from harness_evaluator.sources.mining.ecosystems.base import Procedure, Project
from harness_evaluator.sources.mining.ecosystems.jvm import JvmEcosystem, classes_of
from harness_evaluator.tasks.manifests import upwards
from harness_evaluator.tasks.trees import Tree

_SETTINGS = ("settings.gradle", "settings.gradle.kts")
_IN_SOURCE_SET = re.compile(r"(?:(?P<module>.*?)/)??src/(?P<name>\w+)/")
_SOURCE_SET_WITH_A_TASK = re.compile(r"(?!common|android)\w+Test")


class GradleEcosystem(JvmEcosystem):
    name = "Gradle"
    program = "gradle"
    manifests = ("build.gradle", "build.gradle.kts")
    dependency_files = re.compile(
        r"(^|/)([^/]+\.(gradle(\.kts)?|versions\.toml|lockfile)|gradle\.properties"
        r"|gradle/(wrapper/[^/]+|verification-metadata\.xml))$"
    )

    def folder_of(self, tree: Tree, path: str) -> str | None:
        folders = upwards(posixpath.dirname(path))
        roots = (f for f in folders if any(posixpath.join(f, name) in tree.tracked for name in _SETTINGS))
        return next(roots, super().folder_of(tree, path))

    def procedures(self, project: Project) -> Iterator[Procedure]:
        options, tasks = _test_tasks(project)
        chosen = [word for task, tests in tasks.items() for word in (task, *_filters(classes_of(tests)))]
        compiling = [f"{task}Classes" for task in tasks]
        # A test task fetches what its tests need at run time, and then fails because it finds none.
        fetching = ["--continue", *(word for task in tasks for word in (task, *_filters(["NoSuchClass"])))]
        for name, launcher in self.launchers(project):
            gradle = shlex.join([*launcher, "--no-daemon", *options])
            setup = f"{gradle} {shlex.join(compiling)}\n{gradle} {shlex.join(fetching)} || true"
            yield Procedure(name, setup, f"{gradle} {shlex.join(chosen)}", project.folder or None)


def _test_tasks(project: Project) -> tuple[list[str], dict[str, list[str]]]:
    """Gradle's options, and the changed files by the task that runs them."""
    files: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for path in project.own_tests:
        if found := _IN_SOURCE_SET.match(path):
            task = found["name"] if _SOURCE_SET_WITH_A_TASK.fullmatch(found["name"]) else "test"
            files[found["module"] or "", task].append(path)
    modules = {module for module, _ in files}
    if len(modules) == 1 and (module := modules.pop()):  # by its folder, as the settings may give it any name
        return [f"--project-dir={module}"], {task: paths for (_, task), paths in files.items()}
    named = {posixpath.join("/", *key).replace("/", ":"): paths for key, paths in files.items()}
    return [], named or {"test": []}


def _filters(classes: list[str]) -> list[str]:
    return [word for name in classes for word in ("--tests", f"*{name}")]
