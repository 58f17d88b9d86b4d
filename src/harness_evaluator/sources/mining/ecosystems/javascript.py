"""JavaScript and TypeScript projects, with npm, pnpm, Yarn or Bun."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from harness_evaluator.sandbox.tools import on_path
from harness_evaluator.sources.mining.ecosystems.base import Ecosystem, Procedure, Project, as_arguments
from harness_evaluator.sources.mining.ecosystems.javascript_scripts import Step, TestStep, as_test_step, steps_of
from harness_evaluator.sources.mining.ecosystems.javascript_workspaces import Workspace, dependencies, is_built
from harness_evaluator.tasks.manifests import package_json, table, text_of
from harness_evaluator.tasks.trees import Tree

_TYPE_TEST = re.compile(r"\.(test-d|spec-d|tst|d)\.[cm]?tsx?$")
_TEST_FILE = re.compile(r"(^|/)(tests?|__tests__|spec)/.*\.[cm]?[jt]sx?$|[._/](test|spec)\.[cm]?[jt]sx?$")
_IMPORT = re.compile(r"""(?:\bfrom|\brequire\(|\bimport\(?) ?['"]([^'"\n]{1,200})['"]""")
_RUNNER_SETTINGS = re.compile(r"(vite|vitest|jest)[\w.-]*\.config\.\w+")
_MAPS_TO_SOURCE = re.compile(r"\balias\b|moduleNameMapper|[tT]sconfigPaths|\bconditions\b")
_BUILD_FOLDERS = ("dist", "build", "lib", "out", "esm", "cjs")
_TESTS_SAMPLED = 30


class JavaScriptEcosystem(Ecosystem):
    name = "JavaScript"
    code = re.compile(r"\.([cm]?[jt]sx?|vue|svelte)$")
    manifests = ("package.json",)
    dependency_files = re.compile(
        r"(^|/)(package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-(lock|workspace)\.yaml|yarn\.lock|bun\.lockb?"
        r"|\.yarnrc\.yml|\.yarn/.*|patches/[^/]*\.patch)$"
    )

    def is_package(self, tree: Tree, folder: str) -> bool:
        """Some manifests only say that the files beside them are ES modules."""
        return bool(package_json(tree, folder).keys() & {"name", "scripts", "devDependencies"})

    def procedures(self, project: Project) -> Iterator[Procedure]:
        distinct: dict[tuple[str | None, str], Procedure] = {}
        for procedure in _procedures(project):
            distinct.setdefault((procedure.setup_script, procedure.test_command), procedure)
        return iter(distinct.values())

    def missing_tool(self, project: Project) -> str | None:
        if on_path("node") and on_path("npm"):
            return None
        return "The project needs Node.js. Install version 20 or later, with npm, or give --image."


@dataclass(frozen=True, slots=True)
class _Plan:
    project: Project
    workspace: Workspace
    workdir: str
    """The package's folder, or the workspace's if it runs the tests of all."""
    tests: TestStep | None
    """None to run the `test` script as it is."""
    build: bool = False
    locked: bool = True
    hooks: bool = False
    """Run the scripts of an install. Most fetch a browser or set up git hooks, and few tests need them."""
    whole_suite: bool = False

    def procedure(self, name: str) -> Procedure:
        step = self.tests.step if self.tests else None
        runner, env = (step.runner, step.env) if step else (None, {})
        return Procedure(name, self._setup_script(), self._test_command(), self.workdir or None, runner, env)

    def _setup_script(self) -> str:
        workspace = self.workspace
        to_root = posixpath.relpath(workspace.root or ".", self.workdir or ".")
        lines = [f"cd {to_root}"] if to_root != "." else []
        lines.append(_install(workspace, locked=self.locked and workspace.is_locked, hooks=self.hooks))
        for folder in _siblings_to_build(self.project, workspace) if self.build else ():
            lines.append(f"(cd {as_arguments([workspace.path_to(folder)])} && {workspace.manager} run build)")
        return "\n".join(lines)

    def _test_command(self) -> str:
        """The package's own build is a part of it, so that every run tests the code as it is then."""
        manager = self.workspace.manager
        if not self.tests:
            return f"{manager} run test" if manager == "bun" else f"{manager} test"
        start = shlex.join([*_launcher(self, self.tests.start[0]), *self.tests.start, *_switches(self)])
        files = [] if self.whole_suite else _test_files(self.project, self.workdir)
        # Patterns are left to the shell, as in the project's own script.
        patterns = [word for word in self.tests.targets if re.fullmatch(r"[\w./*-]+", word) and "**" not in word]
        targets = [word if word in patterns else shlex.quote(word) for word in self.tests.targets]
        command = " ".join((start, *([as_arguments(files)] if files else targets)))
        if self.build and (script := _build_script(self.project)):
            to_package = posixpath.relpath(self.project.folder or ".", self.workdir or ".")
            build = shlex.join([manager, "run", script])
            build = build if to_package == "." else f"(cd {as_arguments([to_package])} && {build})"
            return shlex.join(["sh", "-c", f"{build} && {command}"])
        return shlex.join(["sh", "-c", command]) if not files and "*" in "".join(patterns) else command


def _procedures(project: Project) -> Iterator[Procedure]:
    workspace = Workspace.around(project.tree, project.folder)
    source = "from the lock file" if workspace.is_locked else "with the day's packages"
    name = f"{workspace.manager}, {source}"
    plans = list(_plans(project, workspace))
    if plans:
        first, *others = plans
        yield first.procedure(name)
        yield from (other.procedure(f"{name}, tested from the workspace's root") for other in others)
        yield replace(first, build=not first.build).procedure(f"{name}, {'not ' * first.build}built first")
        yield replace(first, hooks=True).procedure(f"{name}, with install scripts")
        yield replace(first, locked=False).procedure(f"{workspace.manager}, with the day's packages")
        yield replace(first, build=True, whole_suite=True).procedure(f"{name}, with the whole suite")
    elif "test" in _scripts(project.tree, project.folder):
        plan = _Plan(project, workspace, project.folder, None, build=True, hooks=True)
        yield plan.procedure(f"{name}, with the test script")
        yield replace(plan, locked=False).procedure(f"{workspace.manager}, with the day's packages and the test script")


def _plans(project: Project, workspace: Workspace) -> Iterator[_Plan]:
    """One for the package's own test script, and one for its workspace's."""
    for folder in dict.fromkeys((project.folder, workspace.root)):
        files = _test_files(project, folder)
        if steps := _test_steps(project.tree, folder):
            tests = next((step for step in steps if all(map(step.covers, files))), steps[0])
            # A script may name only what the tests compile to, or a program of the project's own that loads them.
            is_indirect = tests.step.runner is None and tests.start[0] in ("node", "tsx", "uvu")
            whole_suite = is_indirect or any(target.lstrip("./").startswith(_BUILD_FOLDERS) for target in tests.targets)
            whole_suite &= tests.start[0] == "uvu" or not (len(files) == 1 and tests.covers(files[0]))
            build = _needs_build(project, workspace)
            yield _Plan(project, workspace, folder, tests, build=build, whole_suite=whole_suite)


def _scripts(tree: Tree, folder: str) -> dict[str, object]:
    return table(package_json(tree, folder), "scripts")


def _test_steps(tree: Tree, folder: str) -> list[TestStep]:
    """Those of `test`, or else of a script such as `test:unit`, or else the runner that the package depends on."""
    scripts = _scripts(tree, folder)
    for name in sorted((name for name in scripts if re.match("test|unit", name)), key=len):
        if steps := [as_test_step(step) for step in steps_of(scripts, name) if step.runs_tests]:
            return steps
    used = dependencies(package_json(tree, folder)) if "test" not in scripts or "turbo" in str(scripts["test"]) else []
    return [as_test_step(Step((runner,))) for runner in ("vitest", "jest", "mocha") if runner in used]


def _test_files(project: Project, folder: str) -> list[str]:
    return [posixpath.relpath(path, folder or ".") for path in project.tests if not _TYPE_TEST.search(path)]


def _install(workspace: Workspace, *, locked: bool, hooks: bool) -> str:
    manager, no_hooks = workspace.manager, "--ignore-scripts"
    if manager == "npm" or not (locked or workspace.patterns):
        # Of the four, only npm keeps to a date in every version.
        command = "npm ci" if locked else "npm install --no-package-lock"
        command += " --force --no-audit"
    elif workspace.yarn_major > 1:
        command = "yarn install --immutable" if locked else "yarn install --no-immutable"
        no_hooks = "--mode=skip-build" if workspace.yarn_major > 2 else ""
    else:
        unlocked = " --no-frozen-lockfile" if manager == "pnpm" else ""
        command = f"{manager} install{' --frozen-lockfile' if locked else unlocked}"
    return command if hooks else f"{command} {no_hooks}".strip()


def _launcher(plan: _Plan, program: str) -> Sequence[str]:
    workspace = plan.workspace
    if workspace.yarn_major > 1 and plan.locked and program != "bun":  # Plug'n'Play leaves no node_modules
        is_own = program == "node" or program in dependencies(package_json(workspace.tree, plan.workdir))
        return ["yarn"] if is_own or plan.workdir == workspace.root else ["yarn", "run", "--top-level"]
    if program in ("node", "bun"):
        return []
    return ["pnpm", "exec"] if workspace.manager == "pnpm" and (plan.locked or workspace.patterns) else ["npx"]


def _switches(plan: _Plan) -> Iterator[str]:
    """Turn off what the runner's own settings turn on."""
    program, settings = plan.tests.start[0] if plan.tests else "", _runner_settings(plan.project, plan.workspace)
    if program == "jest" and re.search(r"collectCoverage\W+true", settings):
        yield "--coverage=false"
    for feature in ("coverage", "typecheck") if program == "vitest" else ():
        if re.search(rf"\b{feature}: \{{[^}}]{{0,500}}enabled: true", settings):
            yield f"--{feature}.enabled=false"


def _runner_settings(project: Project, workspace: Workspace) -> str:
    folders, tree = (project.folder, workspace.root), project.tree
    paths = [path for path in tree.tracked if posixpath.dirname(path) in folders]
    files = sorted(path for path in paths if _RUNNER_SETTINGS.fullmatch(posixpath.basename(path)))
    in_manifests = (str(package_json(tree, folder).get("jest", "")) for folder in folders)
    return "\n".join((*(text_of(tree, "", path) for path in files), *in_manifests)).replace("True", "true")


def _build_script(project: Project) -> str | None:
    scripts = _scripts(project.tree, project.folder)
    before_tests = (step.script for step in _steps_before_tests(project) if step.builds and step.script != "test")
    return next((name for name in (*before_tests, "build", "compile", "prepare") if name in scripts), None)


def _steps_before_tests(project: Project) -> list[Step]:
    steps = steps_of(_scripts(project.tree, project.folder), "test")
    return steps[: next((number for number, step in enumerate(steps) if step.runs_tests), 0)]


def _siblings_to_build(project: Project, workspace: Workspace) -> list[str]:
    tree = project.tree
    return [
        each for each in workspace.needed_by(project.folder) if "build" in _scripts(tree, each) and is_built(tree, each)
    ]


def _needs_build(project: Project, workspace: Workspace) -> bool:
    """Whether the tests import what a build makes, of this package or of a sibling."""
    tree, imports = project.tree, list(_imports_of_tests(project))
    paths = {posixpath.normpath(posixpath.join(folder, name)) for folder, name in imports if name.startswith(".")}
    products = tuple(f"{project.path(name)}/" for name in _BUILD_FOLDERS if project.path(name) not in tree.folders)
    if any(f"{path}/".startswith(products) for path in paths):
        return True
    if _MAPS_TO_SOURCE.search(_runner_settings(project, workspace)):
        return False
    own_name = package_json(tree, project.folder).get("name")
    imports_itself = (project.folder or ".") in paths or any(name == own_name for _, name in imports)
    return (imports_itself and is_built(tree, project.folder)) or bool(_siblings_to_build(project, workspace))


def _imports_of_tests(project: Project) -> Iterator[tuple[str, str]]:
    """With the folder of each importer. The commit's new tests are not in the tree yet, so others stand in for them."""
    tracked = project.tree.tracked
    others = sorted(path for path in tracked if path.startswith(project.path("")) and _TEST_FILE.search(path))
    for path in [path for path in project.tests if path in tracked] or others[:_TESTS_SAMPLED]:
        yield from ((posixpath.dirname(path), name) for name in _IMPORT.findall(text_of(project.tree, "", path)))
