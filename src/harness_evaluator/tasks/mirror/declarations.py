"""Reads the name that a manifest publishes, and the packages that it asks for. A broken file has neither."""

import ast
import configparser
import json
import re
import tomllib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from harness_evaluator.sandbox import File

NPM_NAME = re.compile(r"(@\w[\w.-]{0,213}/\w[\w.-]{0,213}|\w[\w.-]{0,213})", re.ASCII)
INCLUDED_FILE = re.compile(r"""(?<!\S)(?:-r|--requirement)[ =]?["']?([\w./-]+\.(?:txt|in|pip))\b""")
_REQUIREMENTS_FILE = re.compile(r"(^|/)(requirements/[^/]*|[^/]*requirements[^/]*)\.(txt|in)$")
_AFTER_REQUIREMENT = re.compile(r"\s#|\s--|\\$")
_GROUP_IN_NAME = re.compile(r"dev|test|doc|lint|bench|typ")
_NPM_RANGE = re.compile(r"(?!\.)[\w.*^~<>=|+ -]*(?<!\.tgz)(?<!\.tar)(?<!\.gz)", re.ASCII)
_NPM_ALIAS = re.compile(rf"npm:{NPM_NAME.pattern}(@{_NPM_RANGE.pattern})?", re.ASCII)
_NPM_GROUPS = {"peerDependencies": "peer", "devDependencies": "dev", "optionalDependencies": "", "dependencies": ""}
_POETRY_PART = re.compile(r"([\^~]?)(\d+(?:\.\d+)*)([\w.*+]*)")
_UNREADABLE = (
    ValueError,
    TypeError,
    AttributeError,
    KeyError,
    SyntaxError,
    MemoryError,
    RecursionError,
    configparser.Error,
)
_MOST_BYTES = 2**20
_MOST_LINES = 10_000
_MOST_EXTRAS = 100
_MOST_LOCK_BYTES = 2**25
_LONGEST_REQUIREMENT = 500


@dataclass(frozen=True, slots=True)
class Dependency:
    """A package from an index. A path, a URL or an installer's option is never one."""

    name: str
    wanted: str
    """A whole requirement for pip, or a range for npm."""
    group: str = ""
    """The extra or the group that it is in. Empty if the project itself needs it."""


@dataclass(slots=True)
class Declarations:
    name: str | None = None
    is_private: bool = False
    dependencies: list[Dependency] = field(default_factory=list)
    included: list[str] = field(default_factory=list)
    """The requirements files that it names, from its own folder."""

    def require(self, lines: Any, group: str = "") -> None:
        for line in islice(lines.splitlines() if isinstance(lines, str) else lines, _MOST_LINES):
            if isinstance(line, str) and (found := _requirement(line)):
                self.dependencies.append(Dependency(canonicalize_name(found.name), str(found), group))


def _requirement(line: str) -> Requirement | None:
    bare = _AFTER_REQUIREMENT.split(line[:_LONGEST_REQUIREMENT])[0].strip()
    with suppress(InvalidRequirement):
        found = Requirement(bare)
        is_file = found.url or found.name.endswith((".whl", ".zip", ".gz", ".tgz", ".tar"))
        return found if str(found).isprintable() and not is_file else None
    return None


def is_npm(path: str) -> bool:
    return path.rpartition("/")[2] == "package.json"


def is_manifest(path: str) -> bool:
    return path.rpartition("/")[2] in _READERS or bool(_REQUIREMENTS_FILE.search(path))


def read_manifest(path: str, file: File | None) -> Declarations:
    manifest, name = Declarations(), path.rpartition("/")[2]
    with suppress(*_UNREADABLE):
        if name in _READERS:
            _READERS[name](manifest, _text(file, _MOST_BYTES))
        else:
            text = _text(file, _MOST_BYTES)
            manifest.require(text, name if _GROUP_IN_NAME.search(name) else "")
            manifest.included = INCLUDED_FILE.findall(text)
    return manifest


def locked_versions(path: str, file: File | None) -> dict[str, str]:
    """By name, or in npm's lock by folder. Addresses are not read, and nor is a package with several versions."""
    with suppress(*_UNREADABLE):
        text = _text(file, _MOST_LOCK_BYTES)
        if path.endswith(".json"):
            pairs = [(folder, entry.get("version")) for folder, entry in json.loads(text)["packages"].items()]
        else:
            pairs = [(canonicalize_name(each["name"]), each.get("version")) for each in tomllib.loads(text)["package"]]
        first = dict(reversed(pairs))
        return {
            name: v for name, v in dict(pairs).items() if v == first[name] and re.fullmatch(r"\d[\w.+!-]*", v or "")
        }
    return {}


def _text(file: File | None, limit: int) -> str:
    if not file or file.symlink or len(file.content) > limit:
        return ""
    is_wide = file.content.startswith((b"\xff\xfe", b"\xfe\xff"))  # as PowerShell saves `pip freeze`
    return file.content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")


def _package_json(manifest: Declarations, text: str) -> None:
    package = json.loads(text)
    manifest.name, manifest.is_private = _string(package.get("name")), bool(package.get("private"))
    found = {
        name: (wanted, group) for key, group in _NPM_GROUPS.items() for name, wanted in package.get(key, {}).items()
    }
    for name, (wanted, group) in found.items():
        wanted = wanted.removeprefix("workspace:")[:_LONGEST_REQUIREMENT]
        if NPM_NAME.fullmatch(name) and (_NPM_RANGE.fullmatch(wanted) or _NPM_ALIAS.fullmatch(wanted)):
            manifest.dependencies.append(Dependency(name, wanted, group))


def _pyproject(manifest: Declarations, text: str) -> None:
    settings = tomllib.loads(text)
    project, tool = settings.get("project", {}), settings.get("tool", {})
    poetry, flit = tool.get("poetry", {}), tool.get("flit", {}).get("metadata", {})
    manifest.name = _string(project.get("name") or poetry.get("name") or flit.get("dist-name") or flit.get("module"))
    manifest.require([*project.get("dependencies", ()), *flit.get("requires", ())])
    manifest.require(tool.get("uv", {}).get("dev-dependencies", ()), "dev")
    pdm = tool.get("pdm", {}).get("dev-dependencies", {})
    for groups in (project.get("optional-dependencies", {}), settings.get("dependency-groups", {}), pdm):
        for group, lines in groups.items():
            manifest.require(lines, group)
    manifest.require(_from_table(poetry.get("dependencies", {})))
    manifest.require(_from_table(poetry.get("dev-dependencies", {})), "dev")
    for group, table in poetry.get("group", {}).items():
        manifest.require(_from_table(table.get("dependencies", {})), group)
    files = tool.get("setuptools", {}).get("dynamic", {}).get("dependencies", {}).get("file", [])
    manifest.included = list(map(str, files if isinstance(files, list) else [files]))


def _pipfile(manifest: Declarations, text: str) -> None:
    settings = tomllib.loads(text)
    manifest.require(_from_table(settings.get("packages", {})))
    manifest.require(_from_table(settings.get("dev-packages", {})), "dev")


def _from_table(table: dict[str, Any]) -> Iterator[str]:
    """Poetry's and Pipenv's dependencies, as pip spells them."""
    for name, value in table.items():
        entry = value if isinstance(value, dict) else {"version": value}
        if name != "python" and isinstance(version := entry.get("version"), str):
            extras, marker = ",".join(entry.get("extras", ())), entry.get("markers")
            parts = version.rpartition("|")[2].split(",")  # pip has no "or", and the last is usually the newest
            specifiers = ",".join(_specifier(part.strip()) for part in parts if part.strip() != "*")
            yield f"{name}[{extras}]{specifiers}" + (f"; {marker}" if marker else "")


def _specifier(part: str) -> str:
    if not (found := _POETRY_PART.fullmatch(part)):
        return part
    operator, numbers = found[1], found[2].split(".")
    if not operator:
        return f"=={part}"
    first_nonzero = next((place for place, number in enumerate(numbers, 1) if int(number)), len(numbers))
    fixed = numbers[: first_nonzero if operator == "^" else 2]
    return f">={part[1:]},=={'.'.join(fixed)}.*"


def _setup_cfg(manifest: Declarations, text: str) -> None:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    manifest.name = parser.get("metadata", "name", fallback=None)
    manifest.require(parser.get("options", "install_requires", fallback=""))
    for group, lines in parser["options.extras_require"].items():
        manifest.require(lines, group)


def _setup_py(manifest: Declarations, text: str) -> None:
    """It is never run, so only literals are seen, and what is put in the variables that it passes."""
    with warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(text)))
    variables: dict[str, list[ast.expr]] = {}
    for name, value in filter(None, map(_assignment, nodes)):
        variables.setdefault(name, []).append(value)
    calls = (node for node in nodes if isinstance(node, ast.Call) and _called(node) in ("setup", "dict"))
    # Sorted, so that what `setup` is given wins over what a `dict` is.
    given = {each.arg: each.value for call in sorted(calls, key=_called) for each in call.keywords}

    def strings(node: ast.expr | None) -> list[str]:
        return [line for part in _parts(node, variables) for line in (_literal(part) or "").splitlines()]

    named = given.get("name")
    manifest.name = _literal(variables.get(named.id, [None])[-1] if isinstance(named, ast.Name) else named)
    manifest.require(strings(given.get("install_requires")))
    manifest.require(strings(given.get("tests_require")), "test")
    tables = (part for part in _parts(given.get("extras_require"), variables) if isinstance(part, ast.Dict))
    groups = (pair for table in tables for pair in zip(table.keys, table.values, strict=True))
    for group, lines in islice(groups, _MOST_EXTRAS):
        manifest.require(strings(lines), _literal(group) or "extra")


def _assignment(node: ast.AST) -> tuple[str, ast.expr] | None:
    match node:
        case (
            ast.Assign(targets=[ast.Name(name)], value=value)
            | ast.AnnAssign(target=ast.Name(name), value=ast.expr() as value)
            | ast.AugAssign(target=ast.Name(name), value=value)
            | ast.Call(func=ast.Attribute(ast.Name(name), "append" | "extend"), args=[value])
        ):
            return name, value
    return None


def _parts(node: ast.expr | None, variables: Mapping[str, list[ast.expr]]) -> Iterator[ast.expr | None]:
    """What its lists, sums and variables are made of. Each variable is followed once."""
    waiting, seen = [node], set()
    for part in islice(waiting, _MOST_LINES):
        match part:
            case ast.List(inner) | ast.Tuple(inner):
                waiting += inner
            case ast.BinOp(left, ast.Add(), right):
                waiting += [left, right]
            case ast.Starred(value):
                waiting.append(value)
            case ast.Name(name) if name not in seen:
                seen.add(name)
                waiting += variables.get(name, ())
            case _:
                yield part


def _literal(node: ast.expr | None) -> str | None:
    return _string(node.value) if isinstance(node, ast.Constant) else None


def _called(call: ast.Call) -> str:
    return getattr(call.func, "id", "") or getattr(call.func, "attr", "")


def _string(value: object) -> str | None:
    return value if isinstance(value, str) else None


_READERS = {
    "package.json": _package_json,
    "pyproject.toml": _pyproject,
    "Pipfile": _pipfile,
    "setup.cfg": _setup_cfg,
    "setup.py": _setup_py,
}
