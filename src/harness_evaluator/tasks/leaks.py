"""Keeps copies of a task's answer from the agent: a stale build, a later release of the project, its history."""

import glob
import inspect
import json
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.errors import SandboxError, SetupError
from harness_evaluator.sandbox import HOME, Box, BoxSpec, Command, Mount, Recipe, Sandbox, Volume
from harness_evaluator.sandbox.base import TOOLS
from harness_evaluator.sandbox.bubblewrap import Bubblewrap
from harness_evaluator.sandbox.cache import cache_dir, digest
from harness_evaluator.sandbox.cached import fill_once
from harness_evaluator.sandbox.containers.box import KIT
from harness_evaluator.sandbox.containers.sandbox import Containers
from harness_evaluator.sandbox.host import folder_of
from harness_evaluator.tasks import copies
from harness_evaluator.tasks.answers import answers_of, unknown_at_the_start
from harness_evaluator.tasks.copies import ARCHIVES, AnswerCopy, CopySearch, FileAnswer
from harness_evaluator.tasks.folders import list_files, within
from harness_evaluator.tasks.snapshot import ENVIRONMENT, Snapshot
from harness_evaluator.tasks.trees import changed_tree

log = logging.getLogger(__name__)

HOST_FOLDERS = (
    *("/usr/lib*/python3*/*-packages", "/usr/local/lib*/python3*/*-packages", "/usr/share/python-wheels"),
    *("/usr/lib/node_modules", "/usr/local/lib/node_modules", "/usr/share/nodejs"),
    *("/usr/share/gocode", "/usr/share/cargo", "/usr/src/app", "/usr/local/src"),
)
"""Where a box on the host can see installed source code."""
_SCRIPT = inspect.getsource(copies)
_SEARCH_SECONDS = 1800
_PYTHON_PACKAGE = re.compile(r".*-packages/(?!__pycache__/)[^/]+(?=/)")
_OTHER_PACKAGE = re.compile(r"(.*/node_modules/(@[^/]+/)?[^/.][^/]*|.*/registry/src/[^/]+/[^/]+|.*@v\d[^/]*)(?=/)")


@dataclass(frozen=True, slots=True)
class _Leak:
    mount: Mount | None
    """None for the system that the box runs on."""
    path: str
    """As a box has it."""
    answer: FileAnswer


async def without_answer(sandbox: Sandbox, snapshot: Snapshot) -> Snapshot:
    """The snapshot, with no copy of the reference's own lines. Raises `SetupError` if one cannot be removed."""
    answers = await in_thread(answers_of, snapshot) if snapshot.task.solution_patch else []
    # Few tasks have a suspect, so the repository is read only for those.
    if not await _leaks(sandbox, snapshot, answers):
        return snapshot
    leaks = await _leaks(sandbox, snapshot, await in_thread(unknown_at_the_start, answers, snapshot))
    removals: dict[Mount | None, set[str]] = {}
    for leak in leaks:
        removals.setdefault(leak.mount, set()).add(_what_to_remove(snapshot, leak, sandbox.runs_images))
    for mount, paths in removals.items():
        outermost = sorted(path for path in paths if not within(path.rpartition("/")[0], paths))
        log.warning("Task %s: the agent will not get %s, as it holds the fix.", snapshot.task.id, ", ".join(outermost))
        snapshot = await _without(sandbox, snapshot, mount, outermost)
    return snapshot


async def _leaks(sandbox: Sandbox, snapshot: Snapshot, answers: Sequence[FileAnswer]) -> list[_Leak]:
    by_path = {answer.path: answer for answer in answers}
    places = (f"{HOME}/", f"{TOOLS}/pypi/")  # the homes of build tools, and Poetry and PDM with their packages
    filled = [mount for mount in snapshot.tools if mount.at == ENVIRONMENT or mount.at.startswith(places)]
    return [
        _Leak(mount, copy.path, by_path[copy.of])
        for mount in ((snapshot.mounts[0], *filled, None) if answers else ())
        for copy in await _remembered_search(sandbox, snapshot, mount, answers)
    ]


async def _remembered_search(
    sandbox: Sandbox, snapshot: Snapshot, mount: Mount | None, answers: Sequence[FileAnswer]
) -> list[AnswerCopy]:
    place = mount or (await _system_key(sandbox, snapshot), snapshot.cwd)
    file = cache_dir() / "expected" / f"{digest(_SCRIPT, sandbox.name, place, answers)}.copies"
    with suppress(OSError, ValueError):  # there is none, or it is being written
        return [AnswerCopy(*copy) for copy in json.loads(file.read_bytes())]
    if mount and mount.at == snapshot.cwd:
        found = await in_thread(_search_tree, snapshot, answers)
    elif sandbox.runs_images:
        found = await _search_container(sandbox, snapshot, mount, answers)
    else:
        found = await in_thread(_search_host, sandbox, mount, answers)
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(found))
    return found


async def _system_key(sandbox: Sandbox, snapshot: Snapshot) -> object:
    if isinstance(sandbox, Containers):
        return (await sandbox.images.get(snapshot.image)).id
    return [(folder, folder.stat().st_mtime_ns) for folder in _host_folders(sandbox)]


def _host_folders(sandbox: Sandbox) -> list[Path]:
    """None without isolation, where an agent can read the user's own clone too."""
    if not isinstance(sandbox, Bubblewrap):
        return []
    found = {Path(folder).resolve() for pattern in HOST_FOLDERS for folder in glob.glob(pattern)}  # noqa: PTH207
    return sorted(found | set(filter(None, [sandbox.tools.npm])))


def _search_tree(snapshot: Snapshot, answers: Sequence[FileAnswer]) -> list[AnswerCopy]:
    """Its git objects are those of its files."""
    own = [path for path in snapshot.source.tracked if not path.endswith(ARCHIVES)]
    folder = snapshot.tree.folder
    skipped = {f"{folder}/{path}" for path in (".git", *own, *(answer.path for answer in answers))}
    return _as_mounted(list(CopySearch(answers).within(str(folder), skipped)), folder, snapshot.cwd)


def _search_host(sandbox: Sandbox, mount: Mount | None, answers: Sequence[FileAnswer]) -> list[AnswerCopy]:
    if mount:
        folder = folder_of(mount.source)
        return _as_mounted(list(CopySearch(answers).within(str(folder))), folder, mount.at)
    search = CopySearch(answers, by_name=True)
    return [copy for folder in _host_folders(sandbox) for copy in search.within(str(folder))]


def _as_mounted(found: list[AnswerCopy], folder: Path, at: str) -> list[AnswerCopy]:
    return [copy._replace(path=at + copy.path.removeprefix(str(folder))) for copy in found]


async def _search_container(
    sandbox: Sandbox, snapshot: Snapshot, mount: Mount | None, answers: Sequence[FileAnswer]
) -> list[AnswerCopy]:
    skipped = ["/proc", "/sys", "/dev", TOOLS, snapshot.cwd]
    asked = {"folder": mount.at if mount else "/", "by_name": not mount, "skipped": skipped}
    stdin = json.dumps({**asked, "answers": list(map(asdict, answers))}).encode()
    argv = [f"{KIT}/python/bin/python3", "-I", "-S", "-X", "utf8", "-c", _SCRIPT]
    async with sandbox.open(BoxSpec(snapshot.image, (replace(mount, copy=False),) if mount else ())) as box:
        done = await box.run(Command(argv, stdin=stdin, timeout=_SEARCH_SECONDS))
    try:
        return [AnswerCopy(*copy) for copy in json.loads(done.stdout)]
    except ValueError:
        raise SandboxError(f"task {snapshot.task.id}: the search for its fix failed.\n{done.stderr[-500:]}") from None


def _what_to_remove(snapshot: Snapshot, leak: _Leak, in_container: bool) -> str:
    """All of a release, since its other files tell of the fix too. Never a part of a package that is someone else's."""
    python_package = _PYTHON_PACKAGE.match(leak.path)
    package = python_package or _OTHER_PACKAGE.match(leak.path)
    if package and (_is_release(leak, package[0]) or (python_package and not leak.mount and not in_container)):
        return package[0]  # a task's virtual environment uses none of the host's packages
    is_needed = package and not leak.path.endswith((".map", ".git", *ARCHIVES))
    # A container can hide only a folder of its image.
    if not is_needed and (leak.mount or not in_container or leak.path.endswith(".git")):
        return leak.path
    if leak.mount:
        remedy = "Give the task a `date` before the fix, or have its setup_script install an older version."
    elif "/npm/node_modules/" in leak.path:
        remedy = "npm itself has that copy, so put an older npm first on your PATH, or choose a later task."
    else:
        remedy = "Use a docker_image without it." if in_container else "Uninstall it, or set `sandbox: docker`."
    found = f"the agent could read the fix of {leak.answer.path} in {leak.path}, which cannot be taken away"
    raise SetupError(f"task {snapshot.task.id}: {found}. {remedy}")


def _is_release(leak: _Leak, package: str) -> bool:
    """Whether the package is the project itself, and not one that has the project inside it."""
    outer = package.rpartition("/")[0]
    own_name = re.search(leak.answer.installed_as, leak.path.replace("/__pycache__", ""))
    return bool(own_name and own_name.start() <= len(outer)) and not outer.endswith("/npm/node_modules")


async def _without(sandbox: Sandbox, snapshot: Snapshot, mount: Mount | None, paths: list[str]) -> Snapshot:
    """Other tasks share what the snapshot mounts, so nothing is changed in place."""
    if not mount:
        covers = await in_thread(_covers, paths, sandbox.runs_images)
        return replace(snapshot, tools=(*snapshot.tools, *covers))
    if mount.at == snapshot.cwd:
        return await in_thread(_with_less_in_its_tree, snapshot, {path.removeprefix(f"{mount.at}/") for path in paths})
    cleaned = replace(mount, source=await _volume_without(sandbox, snapshot.image, mount, paths))
    return replace(snapshot, tools=tuple(cleaned if tool == mount else tool for tool in snapshot.tools))


def _covers(paths: list[str], in_container: bool) -> list[Mount]:
    def fill(folder: Path) -> None:
        (folder / "folder").mkdir()
        (folder / "file").touch()

    empty = fill_once(cache_dir() / "volumes" / digest("empty"), fill).path
    return [Mount(empty / ("folder" if in_container or Path(path).is_dir() else "file"), path) for path in paths]


def _with_less_in_its_tree(snapshot: Snapshot, paths: set[str]) -> Snapshot:
    tree, source = snapshot.tree, snapshot.source
    gone = dict.fromkeys(path for path in list_files(tree.folder, artifacts=True) if within(path, paths))
    return replace(snapshot, tree=changed_tree(tree, gone, built=tree.tracked - source.tracked), before_set_up=source)


async def _volume_without(sandbox: Sandbox, image: str | None, mount: Mount, paths: list[str]) -> Volume:
    async def fill(box: Box) -> None:
        await box.write(dict.fromkeys(paths))

    spec = BoxSpec(image, (replace(mount, copy=True),))
    (volume,) = await sandbox.build(Recipe(f"without {digest(mount.source, paths)}", (mount.at,), fill, spec))
    return volume
