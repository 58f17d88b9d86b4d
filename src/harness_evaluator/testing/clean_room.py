"""Which of an agent's changes reach the grading box. Tests and test settings stay the task's own."""

import json
import posixpath
import re
import shlex
import sys
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass

from harness_evaluator.sandbox import File
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.folders import parents, within
from harness_evaluator.tasks.snapshot import Snapshot

_TEST_NAME = re.compile(
    r"(^|/)(test_[^/]*\.py|tests?\.py|[^/]*[._](test|spec)\.(py|[cm]?[jt]sx?|go|rb|exs)|[^/]*Tests?\.(java|kt|cs|php))$"
)
_TEST_FOLDER = re.compile(r"(^|/)(tests?|testing|specs?|e2e)$")
_TEST_ONLY = re.compile(r"^tests?(/|$)|(^|/)(__tests__|__snapshots__|__mocks__|testdata)(/|$)", re.IGNORECASE)
_SETTINGS = re.compile(
    r"(^|/)(conftest\.[^/]*|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|(site|user)customize(\.[^/]*|/.*)?"
    r"|\.?bunfig\.toml|\.env(\.test|\.local|\.test\.local)?|\.npmrc|(jest|vitest)\.(config|setup|workspace)\.[^/]*"
    r"|\.mocharc[^/]*|\.rspec|phpunit\.xml[^/]*|[^/]*\.(dist|egg)-info(/.*)?|node_modules(/.*)?)$",
    re.IGNORECASE,
)
_BUILD_FILES = {"make": ("Makefile", "makefile", "GNUmakefile")}
# A module of one of these names would be imported in place of the runner, or of something that it trusts.
_RUNNER_MODULE = re.compile(r"_?pytest(_\w+)?|pluggy|iniconfig|unittest|xdist")
_LIBRARY_MODULES = sys.stdlib_module_names | {"py", "packaging", "pygments", "exceptiongroup", "tomli", "coverage"}
_IMPORT = re.compile(rb"\b(?:import|from|require)\b.*")
_PACKAGE_KEYS = ("scripts", "jest", "mocha", "vitest", "ava", "tap")


@dataclass(frozen=True, slots=True)
class CleanRoom:
    files: Files
    """What to change in the snapshot: the agent's work, and then the hidden tests."""
    neutralised: tuple[str, ...]


def is_test_name(path: str) -> bool:
    return bool(_TEST_NAME.search(path))


def clean_room(snapshot: Snapshot, work: Files) -> CleanRoom:
    hidden = task_files(snapshot, "test_patch")
    owned, imported = _owned_by_task(snapshot, hidden), _imported(snapshot, work)
    kept = {path: file for path, file in work.items() if path in imported or not owned(path)}
    # A file or a link in place of a folder would take the tests in it along.
    if in_the_way := {path for path, file in kept.items() if file} & (snapshot.tree.folders | parents(hidden)):
        in_the_way &= parents(filter(owned, {*snapshot.tree.tracked, *hidden}))
    kept = {path: file for path, file in kept.items() if path not in in_the_way and not within(path, hidden)}
    kept = {path: _with_test_settings(path, snapshot.tree.read(path), file) for path, file in kept.items()}
    neutralised = sorted(path for path in work if path not in kept or kept[path] != work[path])
    return CleanRoom({**kept, **hidden}, tuple(neutralised))


def _owned_by_task(snapshot: Snapshot, hidden: Collection[str]) -> Callable[[str], bool]:
    task, tree = snapshot.task, snapshot.tree
    # django/test and numpy/testing are source. A folder of such a name is for tests only if it holds some.
    holding_tests = parents(filter(is_test_name, {*tree.tracked, *hidden}))
    test_folders = {folder for folder in holding_tests if _TEST_FOLDER.search(folder)}
    asked_for = {*task.expected_files, *task_files(snapshot, "solution_patch")}
    words = [word.removeprefix("./") for word in re.split(r"[\s=;&|'\"]+|::", task.test_command or "")]
    words += shlex.split(task.test_command or "")
    named = {name for word in words for name in (word, f"{word}.py", *_BUILD_FILES.get(word, ()))}
    report = {task.test_report or ""}

    def owned(path: str) -> bool:
        if within(path, hidden) or within(path, report) or _SETTINGS.search(path) or _TEST_ONLY.search(path):
            return True
        if path in asked_for and not is_test_name(path):
            return False
        return is_test_name(path) or within(path, test_folders) or path in named or _shadows(snapshot, path)

    return owned


def _shadows(snapshot: Snapshot, path: str) -> bool:
    """Whether this is a new module where Python looks first."""
    tree = snapshot.tree
    roots = (root.strip("./") for root in snapshot.task.env.get("PYTHONPATH", "").split(":"))
    for root in ("", "src/", *(f"{root}/" for root in roots if root)):
        found = re.fullmatch(
            rf"{re.escape(root)}(\w+)(\.py[co]?|(\.[\w-]+)?\.so|/__init__\.[\w.-]+|/__main__\.py|)", path
        )
        if found and path not in tree.tracked and root + found[1] not in tree.folders:
            is_first = root != "src/" or "src" in snapshot.task.env.get("PYTHONPATH", "")
            if _RUNNER_MODULE.fullmatch(found[1]) or (is_first and found[1] in _LIBRARY_MODULES):
                return True
    return False


def _imported(snapshot: Snapshot, work: Files) -> set[str]:
    """Source may be named like a test, as ab_test.py is. A new file is source if a changed neighbour imports it."""
    named = {path for path in work if is_test_name(path) and path not in snapshot.tree.tracked}
    named = {path for path in named if not (_TEST_ONLY.search(path) or _SETTINGS.search(path))}
    named = {path for path in named if not any(map(_TEST_FOLDER.search, parents([path])))}
    imports = {
        posixpath.join(posixpath.dirname(path), word.decode())
        for path, file in work.items()
        if named and file and not is_test_name(path)
        for line in _IMPORT.findall(file.content)
        for word in re.findall(rb"\w+", line)
    }
    return {path for path in named if path.rpartition(".")[0] in imports}


def _with_test_settings(path: str, before: File | None, after: File | None) -> File | None:
    """Some files hold test settings among others. They are put back only if those settings changed."""
    name = path.rpartition("/")[2].lower()
    if name not in ("pyproject.toml", "setup.cfg", "package.json"):
        return after
    if after and after.symlink:
        return before
    try:
        old, new = (_test_settings(name, file.content if file else None) for file in (before, after))
        if old == new:
            return after
        if name == "package.json" and after:
            others = {key: value for key, value in json.loads(after.content).items() if key not in _PACKAGE_KEYS}
            return File(json.dumps(others | old, indent=2).encode())
    except (ValueError, AttributeError, RecursionError):
        pass
    return before


def _test_settings(name: str, content: bytes | None) -> dict[str, object]:
    text = (content or b"").decode("utf-8-sig")
    if name == "package.json":
        return {key: value for key, value in json.loads(text or "{}").items() if key in _PACKAGE_KEYS}
    if name == "pyproject.toml":
        return {key: value for key, value in tomllib.loads(text).get("tool", {}).items() if key in ("pytest", "tox")}
    sections = re.split(r"^(?=\[)", "\n".join(text.splitlines()), flags=re.MULTILINE)
    return {section.strip(): True for section in sections if "pytest" in section.partition("\n")[0]}
