"""Which files a set-up's outcome depends on, so that commits with the same dependencies share an environment."""

import fnmatch
import re

from harness_evaluator.sandbox.cache import digest
from harness_evaluator.tasks.builds import COMPILED_UNITS, INCLUDED_FILES
from harness_evaluator.tasks.scripts import Script, paths_named
from harness_evaluator.tasks.trees import Tree

_INSTALLS = re.compile(
    r"((uv |python3? -m )?pip3? install|uv sync|npm (install|ci|i)|bun (install|i)|go mod download|cargo fetch"
    r"|set -\w+)(\s[^$`;|<>(*]*)?|#.*|"
)
_MANIFESTS = (
    *("*requirements*.txt", "*requirements*.in", "*constraints*.txt", "*pyproject.toml", "*setup.py", "*setup.cfg"),
    *("*package.json", "*package-lock.json", "*.lock", "*bun.lockb", "*.npmrc", "*bunfig.toml", "*uv.toml"),
    *("*go.mod", "*go.sum", "*go.work", "*Cargo.toml", "*.cargo/config*"),
    # An install may compile these.
    *(f"*{ending}" for ending in (*COMPILED_UNITS, *INCLUDED_FILES, ".rs", "meson.build", "CMakeLists.txt")),
)
_IS_MANIFEST = re.compile("|".join(map(fnmatch.translate, _MANIFESTS)))
_BUILDS_ON_INSTALL = re.compile(rb'"(prepare|preinstall|install|postinstall)"\s*:')
_INCLUDED = re.compile(r"^\s*(?:-[rc]|--requirement|--constraint)[ =]*(?:\S*/)?(\S+)", re.MULTILINE)


def only_installs(script: str, tree: Tree) -> bool:
    """Whether the script does nothing but install packages, so that the rest of the source has no bearing on it."""
    steps = re.split(r"\n|&&", script.replace("\\\n", " "))
    manifests = (tree.read(path) for path in tree.tracked if path.endswith("package.json"))
    builds = re.search(r"\b(npm|bun)\b", script) and any(f and _BUILDS_ON_INSTALL.search(f.content) for f in manifests)
    unquoted = (re.sub(r"""(['"])[^$`]*?\1""", "x", step.strip()) for step in steps)
    return not builds and all(map(_INSTALLS.fullmatch, unquoted))


def inputs(script: str, tree: Tree, workdir: str | None = None) -> str:
    """A digest of all that the script's outcome depends on."""
    if not only_installs(script, tree):
        return tree.key
    named = paths_named(Script(script, workdir or ""))
    paths = {path for path in tree.tracked if path in named or _IS_MANIFEST.match(path)}
    contents = {path: file.content for path in paths if (file := tree.read(path))}
    included = {name for text in contents.values() for name in _INCLUDED.findall(text.decode(errors="replace"))}
    paths |= {path for path in tree.tracked if path.rpartition("/")[2] in included}
    # An editable install records where the project's packages are.
    projects = any(path.endswith(("pyproject.toml", "setup.py")) for path in paths)
    packages = {found[0] for path in tree.tracked if (found := re.match(r"(src/)?\w+(/__init__)?\.py$", path))}
    return digest([(path, tree.read(path)) for path in sorted(paths)], projects and sorted(packages))
