"""What a task's set-up builds from, read from its script and from the scripts that it leads to."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache

from harness_evaluator.tasks.folders import within
from harness_evaluator.tasks.makefiles import goals_in, rules_for
from harness_evaluator.tasks.scripts import MAKEFILES, Script, names_program, paths_named, script_content, scripts_of
from harness_evaluator.tasks.trees import Tree

COMPILED_UNITS = (".c", ".cc", ".cpp", ".cxx", ".m", ".mm", ".cu", ".s", ".S", ".f", ".f90", ".F90", ".pyx")
INCLUDED_FILES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp", ".def", ".pxd", ".pxi")

# A file is told by the end of its name.
_NATIVE = (
    *(*COMPILED_UNITS, *INCLUDED_FILES, *MAKEFILES, ".in", ".am", ".ac", ".y", ".l", ".i", ".proto", ".zig", ".gyp"),
    *("CMakeLists.txt", ".cmake", "meson.build", "meson.options", "meson_options.txt", "configure", ".ninja"),
)
_RUST = (".rs", "Cargo.toml", "Cargo.lock")
_GO = (".go", "go.mod", "go.sum", ".c", ".h")
_JVM = (".java", ".kt", ".scala", ".groovy", "pom.xml", ".gradle", ".kts", "build.xml", ".properties")
_WEB = (".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts", ".json", ".vue", ".svelte", "css", ".html")
_EXTENSION = (*_NATIVE, *_RUST, "setup.py", "setup.cfg", "pyproject.toml", "build.py")


@dataclass(frozen=True, slots=True)
class _Builder:
    step: str
    sources: tuple[str, ...]
    repeated_by: str | None = None
    """If the tests run this program, they compile for themselves, and the step only warms a cache."""


_BUILDERS = (
    _Builder(r"g?cc|[gc]\+\+|clang(\+\+)?|gfortran|nvcc|zig|CC|CXX|cmake|meson|ninja|scons|configure", _NATIVE),
    _Builder(r"node-gyp|cmake-js|cython(ize)?|swig|protoc|bison|flex|f2py|bazel", _NATIVE),
    _Builder(r"build_ext|setup\.py +build|maturin", _EXTENSION),
    _Builder(r"rustc|wasm-pack|napi|cargo .*(--release|--path)", _RUST),
    _Builder(r"cargo +(build|run)", _RUST, repeated_by="cargo"),
    _Builder(r"go +(generate|run|install|build(?! +(-\S+ +)*\./\.\.\.))", _GO),
    _Builder(r"javac|kotlinc|scalac|ant|sbt|mvnw? .*(install|package)|gradlew? .*(install\w*|\w*[jJ]ar)", _JVM),
    _Builder(r"mvnw? .*(compile|test|verify)", _JVM, repeated_by="mvnw?"),
    _Builder(r"gradlew? .*(build|assemble|\w*[cC]lasses|compile\w*)", _JVM, repeated_by="gradlew?"),
    _Builder(r"tsc|tsup|esbuild|rollup|webpack|vite|babel|swc|parcel|gulp|grunt|bun +build", _WEB),
)
_PIP = r"(\S*python[\d.]* +-m +|uv +|\S*/)?pip3? +(install|sync)|(uv|pdm) +sync|(poetry|pdm|pipenv) +install"
_PYTHON_INSTALL = rf"{_PIP}|\S*python[\d.]* +setup\.py +(develop|install)"
_NODE_INSTALL = r"(npm|pnpm|yarn|bun)( +-\S+( +[\w./]+)?)* +(install|ci|i|add)|yarn( +--\S+)*$"
_NO_HOOKS = re.compile(r"--ignore-scripts|--mode=skip-build")
_OTHER_INSTALL = (
    r"go +(mod|get|install +\S+@)|cargo +fetch|(apt|apt-get|apk|conda|gem|bundle|rustup|corepack|curl|wget)"
)
_HOUSEKEEPING = r"cd|pushd|popd|set|export|source|\.(?= )|mkdir|rm|ln|chmod|touch|echo(?!.*[>|])|git +(?!apply)\w+"
_SHELL_WORDS = r"true|test|\[\[?|fi|done|exit|which|command +-v"
_NEW_VENV = r"\S*python[\d.]* +-m +(venv|ensurepip)|uv +venv|virtualenv"
_GIT_HOOKS = r"husky|lefthook|simple-git-hooks|pre-commit|patch-package"
_BUILDS_NOTHING = re.compile(
    rf"({_PYTHON_INSTALL}|{_NODE_INSTALL}|{_OTHER_INSTALL}|{_HOUSEKEEPING}|{_SHELL_WORDS}|{_NEW_VENV}|{_GIT_HOOKS})"
    r"(?![\w/.-])|#"
)
_ASSIGNMENT = r"""\w+=("[^"]*"|'[^']*'|\S*)"""
_LAUNCHER = r"if|then|else|do|sudo|env|time|exec|npx|(uv|poetry|pdm) +run"
_STEP_PREFIX = re.compile(rf"^([\s@(-]|({_ASSIGNMENT}|{_LAUNCHER})\s+)*")
_CALLS_SCRIPT = re.compile(r"(g?make|\$[({]MAKE[)}]|npm +run)(?!\w)")
_DECLARES_EXTENSION = re.compile(
    rb"Extension\(|ext[-_]modules|cythonize|cffi_modules|mypyc|maturin|mesonpy|scikit[-_]build|skbuild|setuptools.rust"
)
_PROJECT_FILES = ("setup.py", "setup.cfg", "pyproject.toml", "build.py")
_GENERATORS = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
_MANAGERS = "npm|pnpm|yarn|bun|turbo|lerna|nx|run-[sp]|npm-run-all"
_MAX_STEP = 2000


@dataclass(frozen=True, slots=True)
class BuildInputs:
    endings: tuple[str, ...]
    paths: frozenset[str]
    """Files and folders."""
    patterns: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.endings or self.paths)

    def __contains__(self, path: str) -> bool:
        if path.endswith(self.endings) or within(path, self.paths):
            return True
        return any(fnmatchcase(path, pattern) for pattern in self.patterns)


@lru_cache(maxsize=256)
def build_inputs(tree: Tree, script: str, test_command: str, workdir: str | None) -> BuildInputs:
    reached, tests = _reached(tree, script, workdir), scripts_of(tree, test_command, workdir)
    building = tuple(replace(found, text="\n".join(_building_steps(found))) for found in reached)
    generators = tuple(_generators(tree, building))
    endings = [ending for found in (*building, *generators) for ending in _sources(found, tests)]
    endings += _EXTENSION if extension_projects(tree, script, workdir) else ()
    named = {path for whole, steps in zip(reached, building, strict=True) for path in _inputs_named(whole, steps)}
    named |= {path for generator in generators for path in _read_by(tree, generator)}
    patterns = tuple(path.replace("%", "*") for path in named if {"*", "%"} & set(path) and path.strip("*%/"))
    return BuildInputs(tuple(endings), frozenset(named - {""}), patterns)


@lru_cache(maxsize=256)
def extension_projects(tree: Tree, script: str, workdir: str | None) -> tuple[str, ...]:
    """The folders of the Python projects that the script installs, and that compile something."""
    installed: set[str] = set()
    for found in _reached(tree, script, workdir):
        for step in filter(re.compile(_PYTHON_INSTALL).match, _steps(found.text)):
            named = _paths_in(found, step)
            lists = (_text(tree, path) for path in named if path.endswith(".txt"))
            # Only pip has to be told the project's folder. A word may have extras, as in `.[test]`.
            words = " ".join((step, *lists, "" if re.search(r"\bpip3? ", step) else "."))
            installed |= _paths_in(found, words.replace("[", " "))
    return tuple(sorted(folder for folder in installed if _declares_extension(tree, folder)))


def _declares_extension(tree: Tree, folder: str) -> bool:
    files = (tree.read(posixpath.join(folder, name)) for name in _PROJECT_FILES)
    return any(file and _DECLARES_EXTENSION.search(file.content) for file in files)


def _reached(tree: Tree, script: str, workdir: str | None) -> list[Script]:
    """As `scripts_of`, with the hooks that an install runs, and only those rules of a Makefile that are asked for."""
    reached = [Script(script, workdir or "")]
    for caller in reached:
        calls = replace(caller, text=f"{caller.text}\n{_install_hooks(tree, caller)}")
        named = paths_named(calls)
        for found in scripts_of(tree, calls.text, calls.folder)[1:]:
            if (found.path or "").endswith(MAKEFILES) and (goals := goals_in(calls.text)):
                found = replace(found, text=_make_steps(goals, found.text))
            elif found.path not in named and not (_is_package_script(found) and names_program((calls,), _MANAGERS)):
                continue
            if found not in reached:
                reached.append(found)
    return reached


def _is_package_script(script: Script) -> bool:
    return (script.path or "").endswith("package.json")


def _install_hooks(tree: Tree, script: Script) -> str:
    """A command that runs what a package manager runs after it has installed."""
    if not any(re.match(_NODE_INSTALL, step) and not _NO_HOOKS.search(step) for step in _steps(script.text)):
        return ""
    has_workspaces = '"workspaces"' in _text(tree, "package.json") or "pnpm-workspace.yaml" in tree.tracked
    gyp = any(path in tree.tracked for path in _paths_in(script, "binding.gyp"))
    return "npm run install prepare" + " --workspaces" * has_workspaces + "\nnode-gyp" * gyp


def _make_steps(goals: list[str], makefile: str) -> str:
    """What make would run, with a line for the files that a rule builds from. If that is not plain, the whole file."""
    if (rules := rules_for(goals, makefile)) is None:
        return f"{makefile}\ncc"
    inputs = (": " + " ".join(rule.prerequisites) for rule in rules if _building_steps(Script(rule.recipe, "")))
    return "\n".join((*(rule.recipe for rule in rules), *inputs))


def _steps(text: str) -> list[str]:
    steps = re.split(r"\n|&&|\|\||;", text.replace("\\\n", " "))
    return [bare for step in steps if (bare := _STEP_PREFIX.sub("", step[:_MAX_STEP]).strip())]


def _building_steps(script: Script) -> list[str]:
    return [step for step in _steps(script.text) if not (_BUILDS_NOTHING.match(step) or _CALLS_SCRIPT.match(step))]


def _sources(building: Script, tests: tuple[Script, ...]) -> Iterator[str]:
    for builder in _BUILDERS:
        is_repeated = builder.repeated_by and names_program(tests, builder.repeated_by)
        if not is_repeated and names_program((building,), builder.step):
            yield from builder.sources
    if building.text and _is_package_script(building):
        yield from _WEB


def _inputs_named(whole: Script, building: Script) -> set[str]:
    own = {whole.path} if whole.path and building.text else set()
    return own | _paths_in(whole, building.text)


def _paths_in(script: Script, text: str) -> set[str]:
    """The words of `text` as paths, from every folder that the script may be in."""
    folders = re.findall(r"(?:\bcd|\bpushd)[ =]+['\"]?([\w./@-]+)", script.text)
    starts = {script.folder, *(posixpath.join(script.folder, folder) for folder in folders)}
    words = re.sub(r"""\$\{?(HARNESS_EVALUATOR_REPO|PWD)\}?"?/|[<>,]|(?<= )-I""", " ", text)
    return {path for start in starts for path in paths_named(Script(words, start))}


def _generators(tree: Tree, building: Sequence[Script]) -> Iterator[Script]:
    """The programs of the repository that the steps give to an interpreter."""
    for script in building:
        runs = "\n".join(re.findall(r"^(?:\S*(?:python[\d.]*|node|tsx|bun|ruby|perl) |\S*/).*", script.text, re.M))
        modules = [name.replace(".", "/") for name in re.findall(r" -m +([\w.]+)", runs)]
        files = " ".join(f"{root}{name}.py {root}{name}/__main__.py" for name in modules for root in ("", "src/"))
        for path in _paths_in(script, f"{runs} {files}") & tree.tracked:
            if path.endswith(_GENERATORS):
                yield Script(_text(tree, path), script.folder, path)


def _read_by(tree: Tree, generator: Script) -> set[str]:
    """It may put a path together from parts, so a file's bare name counts too."""
    path = generator.path or ""
    quoted = set(re.findall(r"""["'`]([\w./*-]+)["'`]""", generator.text))
    imported = [name.replace(".", "/") for name in re.findall(r"^(?:from|import) +([\w.]+)", generator.text, re.M)]
    words = " ".join((*quoted, *(f"{name}.py" for name in imported)))
    named = (paths_named(Script(words, folder)) for folder in (generator.folder, posixpath.dirname(path)))
    return {path, *(file for file in tree.tracked if posixpath.basename(file) in quoted)}.union(*named)


def _text(tree: Tree, path: str) -> str:
    return script_content(tree, path).decode(errors="replace")
