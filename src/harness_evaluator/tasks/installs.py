"""Which files a set-up's outcome depends on, so that commits with the same dependencies share an environment."""

import fnmatch
import posixpath
import re

from harness_evaluator.sandbox.cache import digest
from harness_evaluator.tasks.builds import COMPILED_UNITS, INCLUDED_FILES, build_inputs
from harness_evaluator.tasks.manifests import PYTHON_MANIFESTS, text_of, upwards
from harness_evaluator.tasks.scripts import Script, paths_named
from harness_evaluator.tasks.trees import Tree

_INSTALLS = re.compile(
    r"((uv |python3? -m )?pip3? install|(uv|pdm) sync|(poetry|pdm|yarn) install|(p?npm|bun) (install|ci|i)"
    r"|go mod download|cargo fetch|cd|set -\w+)(\s[^$`;|<>(*]*)?|#.*|"
)
_FROM_A_LOCK = re.compile(
    r"(npm|bun) ci\b|pdm sync\b|go mod download\b"
    r"|(uv sync|(pnpm|yarn|bun) (install|i))\b.* --(frozen|locked|immutable)"
)
_MAY_RESOLVE = re.compile(
    r"\b(pip3?|uvx?|poetry|pdm|npx|dlx|bunx|install|add|update|make|(ba)?sh|python3?)\b|\./|npm i\b"
)
_PYTHON_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock")
_MANIFESTS = (
    *("*requirements*.txt", "*requirements*.in", "*constraints*.txt", "*pyproject.toml", "*setup.py", "*setup.cfg"),
    *("*package.json", "*package-lock.json", "*.lock", "*bun.lockb", "*.npmrc", "*bunfig.toml", "*uv.toml"),
    *("*pnpm-*.yaml", "*.pnpmfile.*", "*.yarnrc*", ".yarn/*", "*patches/*", "*poetry.toml", "*pdm.toml"),
    *("*go.mod", "*go.sum", "*go.work", "*Cargo.toml", "*.cargo/config*"),
    # An install may compile these.
    *(f"*{ending}" for ending in (*COMPILED_UNITS, *INCLUDED_FILES, ".rs", "meson.build", "CMakeLists.txt")),
)
_IS_MANIFEST = re.compile("|".join(map(fnmatch.translate, _MANIFESTS)))
# An install that copies or compiles the repository's own code would give one commit's to another.
_COPYING_OPTION = re.compile(r"\bpip3? install\b.* (-t|--target|--prefix)\b")
_COPYING_SETTING = re.compile(rb'"file:|"injected"|injectWorkspace|mypyc|cythonize|build_py|\bscripts *= *\[')
_BUILD_SETTINGS = ("package.json", "pnpm-workspace.yaml", *PYTHON_MANIFESTS)
_INCLUDED = re.compile(r"^\s*(?:-[rc]|--requirement|--constraint)[ =]*(?:\S*/)?(\S+)", re.MULTILINE)


def only_installs(script: str, tree: Tree, workdir: str | None = None) -> bool:
    """Whether the script does nothing but install packages, so that the rest of the source has no bearing on it."""
    has_hooks = re.search(r"\b(p?npm|yarn|bun)\b", script) and build_inputs(tree, script, "", workdir)
    return not has_hooks and all(map(_INSTALLS.fullmatch, _steps(script)))


def is_locked(script: str, tree: Tree, workdir: str | None) -> bool:
    """Whether it installs from a lock file, and takes no other step that could choose a version."""
    steps = [step for step in _steps(script) if not step.startswith(("cd ", "(cd ", "#"))]
    # Poetry has no option to say so. It follows a lock file if there is one.
    poetry = ("poetry install", "poetry sync") if text_of(tree, workdir or "", "poetry.lock") else ()
    others = [step for step in steps if not (_FROM_A_LOCK.match(step) or step.startswith(poetry))]
    return others != steps and not any(map(_MAY_RESOLVE.search, others))


def locks_pytest(tree: Tree, workdir: str | None) -> bool:
    return any('name = "pytest"' in text_of(tree, above, name) for above in upwards(workdir) for name in _PYTHON_LOCKS)


def inputs(script: str, tree: Tree, workdir: str | None = None) -> str:
    """A digest of all that the script's outcome depends on."""
    if not only_installs(script, tree, workdir) or _copies_source(script, tree, workdir):
        return tree.key
    named = paths_named(Script(script, workdir or ""))
    paths = {path for path in tree.tracked if path in named or _IS_MANIFEST.match(path)}
    contents = {path: file.content for path in paths if (file := tree.read(path))}
    included = {name for text in contents.values() for name in _INCLUDED.findall(text.decode(errors="replace"))}
    paths |= {path for path in tree.tracked if path.rpartition("/")[2] in included}
    # An editable install records where the project's packages are.
    projects = {posixpath.dirname(path) for path in paths if posixpath.basename(path) in PYTHON_MANIFESTS}
    roots = projects | {posixpath.join(folder, "src") for folder in projects}
    modules = (path.removesuffix("/__init__.py") for path in tree.tracked if path.endswith(".py"))
    packages = sorted(module for module in modules if posixpath.dirname(module) in roots)
    return digest([(path, tree.read(path)) for path in sorted(paths)], packages)


def _copies_source(script: str, tree: Tree, workdir: str | None) -> bool:
    files = (tree.read(posixpath.join(folder, name)) for folder in upwards(workdir) for name in _BUILD_SETTINGS)
    return bool(_COPYING_OPTION.search(script)) or any(f and _COPYING_SETTING.search(f.content) for f in files)


def _steps(script: str) -> list[str]:
    """Plain text in quotes becomes an `x`, since a requirement may hold what would otherwise be the shell's own."""
    unquoted = re.sub(r"""(['"])[^$`\n]*?\1""", "x", script.replace("\\\n", " "))
    return [step.strip() for step in re.split(r"\n|&&|;", unquoted)]
