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
from harness_evaluator.tasks.folders import within
from harness_evaluator.tasks.manifests import package_json, table, text_of
from harness_evaluator.tasks.trees import Tree

_TYPE_TEST = re.compile(r"\.(test-d|spec-d|tst|d)\.[cm]?tsx?$")
_TEST_FILE = re.compile(r"(^|/)(tests?|__tests__|spec)/.*\.[cm]?[jt]sx?$|[._/](test|spec)\.[cm]?[jt]sx?$")
_IMPORT = re.compile(r"""(?:\bfrom|\brequire\(|\bimport\(?) ?['"]([^'"\n]{1,200})['"]""")
_RUNNER_SETTINGS = re.compile(r"(vite|vitest|jest)[\w.-]*\.config\.\w+")
_MAPS_TO_SOURCE = re.compile(r"\balias\b|moduleNameMapper|[tT]sconfigPaths|\bconditions\b")
_SIMPLE_PATTERN = re.compile(r"[\w./-]*\*[\w./-]*")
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
    build_siblings: bool = False
    build_own: bool = False
    whole_suite: bool = False
    use_lock: bool = True
    install_all: bool = False
    """Every member, with the scripts of each install. Most fetch a browser or set up git hooks, which no test needs."""

    @property
    def is_locked(self) -> bool:
        return self.use_lock and self.workspace.is_locked

    @property
    def manager(self) -> str:
        """Of the four, only npm can keep to a date in every version."""
        return "npm" if self.workspace.suits_npm and not self.is_locked else self.workspace.manager

    def procedure(self, name: str) -> Procedure:
        runner = self.tests.step.runner if self.tests else None
        # Unless it is forced, npm runs nothing on a machine that differs from a project's `devEngines`.
        is_strict = "devEngines" in package_json(self.project.tree, self.workspace.root)
        env = {"npm_config_force": "true"} if is_strict else {}
        return Procedure(name, _setup_script(self), _test_command(self), self.workdir or None, runner, env)


def _procedures(project: Project) -> Iterator[Procedure]:
    workspace = Workspace.around(project.tree, project.folder)
    name = f"{workspace.manager}, from the lock file" if workspace.is_locked else "the day's packages"
    if plans := list(_plans(project, workspace)):
        first, *others = plans
        yield first.procedure(name)
        yield from (other.procedure(f"{name}, tested from the workspace's root") for other in others)
        yield replace(first, build_siblings=False, build_own=False).procedure(f"{name}, with nothing built")
        yield replace(first, build_siblings=True).procedure(f"{name}, with its siblings built")
        yield replace(first, build_siblings=True, build_own=True).procedure(f"{name}, built first")
        yield replace(first, install_all=True).procedure(f"{name}, with install scripts")
        yield replace(first, use_lock=False).procedure("the day's packages")
        yield replace(first, whole_suite=True).procedure(f"{name}, with the whole suite")
    elif "test" in _scripts(project.tree, project.folder):
        plan = _Plan(project, workspace, project.folder, None, build_siblings=True, install_all=True)
        yield plan.procedure(f"{name}, with the test script")
        yield replace(plan, use_lock=False).procedure("the day's packages, with the test script")


def _plans(project: Project, workspace: Workspace) -> Iterator[_Plan]:
    """One for the package's own test script, and one for its workspace's."""
    for folder in dict.fromkeys((project.folder, workspace.root)):
        files = _test_files(project, folder)
        if steps := _test_steps(project.tree, folder):
            tests = next((step for step in steps if all(map(step.covers, files))), steps[0])
            are_compiled = any(_is_product(project, posixpath.join(folder, target)) for target in tests.targets)
            is_mapped = bool(_MAPS_TO_SOURCE.search(_runner_settings(project, workspace)))
            own = are_compiled or _imports_own_build(project, by_name=not is_mapped)
            whole_suite = are_compiled or not tests.takes(files)
            yield _Plan(project, workspace, folder, tests, own or not is_mapped, own, whole_suite)


def _setup_script(plan: _Plan) -> str:
    workspace = plan.workspace
    to_root = posixpath.relpath(workspace.root or ".", plan.workdir or ".")
    siblings = _siblings_to_build(plan.project, workspace) if plan.build_siblings else []
    lines = [f"cd {to_root}"] if to_root != "." else []
    lines.append(shlex.join([*_install(plan), *([] if plan.install_all else _only_the_needed(plan))]))
    for folder in siblings:
        script = "build:test" if "build:test" in _scripts(workspace.tree, folder) else "build"  # which is quicker
        lines.append(_in_folder(workspace.path_to(folder), f"{plan.manager} run {script}"))
    return "\n".join(lines)


def _install(plan: _Plan) -> list[str]:
    if plan.manager == "npm":  # with --force, it goes on despite `engines` and conflicts between peers
        return ["npm", *(["ci"] if plan.is_locked else ["install", "--no-package-lock"]), "--force", "--no-audit"]
    if plan.workspace.yarn_major > 1:
        return ["yarn", "install", "--immutable" if plan.is_locked else "--no-immutable"]
    if plan.manager == "pnpm" and not plan.is_locked and plan.workspace.pnpm_keeps_to_a_date:
        return ["pnpm", "install", "--no-lockfile"]  # in case a locked version is gone from the registry
    return [plan.manager, "install", *(["--frozen-lockfile"] if plan.is_locked else [])]


def _only_the_needed(plan: _Plan) -> list[str]:
    """Options that leave out the scripts of an install, and other members, such as a web site."""
    workspace, folder = plan.workspace, plan.project.folder
    if plan.manager == "yarn" and workspace.yarn_major > 1:
        return ["--mode=skip-build"] if workspace.yarn_major > 2 else []
    paths = [workspace.path_to(each) for each in (folder, *workspace.needed_by(folder)) if each != workspace.root]
    if plan.manager == "pnpm" and workspace.members:
        return ["--ignore-scripts", "--filter=.", *(f"--filter=./{path}" for path in paths)]
    if plan.manager == "npm" and paths:
        return ["--ignore-scripts", "--include-workspace-root", *(f"--workspace={path}" for path in paths)]
    return ["--ignore-scripts"]


def _test_command(plan: _Plan) -> str:
    """The package's own build is a part of it, so that every run tests the code as it is then."""
    if not (tests := plan.tests):
        return "bun run test" if plan.manager == "bun" else f"{plan.manager} test"
    program = tests.start[0]
    # They are for the runner alone. NODE_OPTIONS may name a package that the set-up has yet to install.
    variables = ["env", *map("=".join, tests.step.env.items())] if tests.step.env else []
    start = shlex.join([*variables, *_launcher(plan, program), *tests.start, *_switches(plan, program)])
    files = [] if plan.whole_suite else _test_files(plan.project, plan.workdir)
    # A simple pattern is left to the shell, as in the project's own script.
    patterns = [] if files else [word for word in tests.targets if _SIMPLE_PATTERN.fullmatch(word)]
    arguments = [word if word in patterns else as_arguments([word]) for word in files or tests.targets]
    command = " ".join((start, *arguments))
    if script := plan.build_own and _build_script(plan.project):
        to_package = posixpath.relpath(plan.project.folder or ".", plan.workdir or ".")
        command = f"{_in_folder(to_package, shlex.join([plan.manager, 'run', script]))} && {command}"
    return shlex.join(["sh", "-c", command]) if script or patterns else command


def _in_folder(folder: str, command: str) -> str:
    return command if folder == "." else f"(cd {as_arguments([folder])} && {command})"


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


def _launcher(plan: _Plan, program: str) -> Sequence[str]:
    workspace = plan.workspace
    if plan.manager == "yarn" and workspace.yarn_major > 1 and program != "bun":  # Plug'n'Play leaves no node_modules
        is_own = program == "node" or program in dependencies(package_json(workspace.tree, plan.workdir))
        return ["yarn"] if is_own or plan.workdir == workspace.root else ["yarn", "run", "--top-level"]
    if program in ("node", "bun"):
        return []
    return ["pnpm", "exec"] if plan.manager == "pnpm" else ["npx"]


def _switches(plan: _Plan, program: str) -> Iterator[str]:
    """Turn off what the runner's own settings turn on, and its wait for a server that a failed test left open."""
    if program.endswith("mocha") and plan.tests and "--exit" not in plan.tests.start:
        yield "--exit"
    settings = _runner_settings(plan.project, plan.workspace)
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


def _imports_own_build(project: Project, *, by_name: bool) -> bool:
    """Whether the tests import what the package's build makes: by its path, or else through the package's name."""
    tree, imports = project.tree, list(_imports_of_tests(project))
    paths = {posixpath.normpath(posixpath.join(folder, name)) for folder, name in imports if name.startswith(".")}
    if any(_is_product(project, path) for path in paths):
        return True
    own_name = package_json(tree, project.folder).get("name")
    imports_itself = (project.folder or ".") in paths or (by_name and any(name == own_name for _, name in imports))
    return imports_itself and is_built(tree, project.folder)


def _is_product(project: Project, path: str) -> bool:
    """Whether it lies in a folder such as `dist`, which the repository does not have."""
    products = (folder for folder in map(project.path, _BUILD_FOLDERS) if folder not in project.tree.folders)
    return within(posixpath.normpath(path), set(products))


def _imports_of_tests(project: Project) -> Iterator[tuple[str, str]]:
    """With the folder of each importer. The commit's new tests are not in the tree yet, so others stand in for them."""
    tracked = project.tree.tracked
    others = sorted(path for path in tracked if path.startswith(project.path("")) and _TEST_FILE.search(path))
    for path in [path for path in project.tests if path in tracked] or others[:_TESTS_SAMPLED]:
        yield from ((posixpath.dirname(path), name) for name in _IMPORT.findall(text_of(project.tree, "", path)))
