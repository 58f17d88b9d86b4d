"""The driver's files that a job names, sent to a node; and a judge loop's run folder, sent back."""

import io
import tarfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from harness_evaluator.adapters.files import find_files
from harness_evaluator.config import HarnessSpec, TaskSpec, TaskTrack
from harness_evaluator.errors import SetupError
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.loop.folder import RunFolder
from harness_evaluator.sandbox.containers.guest import archive
from harness_evaluator.sandbox.files import remove
from harness_evaluator.tasks.repositories import from_path, is_git

MAX_BYTES = 2**30


def parcels_of(job: Job) -> dict[str, Callable[[], bytes]]:
    """By the folder that each gets on the node, how to pack it."""
    packers: dict[str, Callable[[], bytes]] = {}
    if source := job.task.repo_path:
        packers[f"tasks/{job.task.id}"] = lambda: _pack_task(job.task, source)
    if state := job.task.final_state:
        folders = {key: (job.task.library / folder).resolve() for key, folder in state.folders.items()}
        packers[f"tasks/{job.task.id}"] = lambda: _pack(folders)
    if job.harness.files:
        packers[f"harnesses/{job.harness.name}"] = lambda: _pack_files(job.harness)
    return packers


def on_node(job: Job, home: Path, places: Mapping[str, list[str]]) -> Job:
    """The job, with its paths turned to where its parcels lie. `places` holds the keys of each harness's files."""
    task, harness = job.task, job.harness
    if task.repo_path:
        task = task.model_copy(update={"repo_url": str(home / "tasks" / task.id), "repo_commit": None})
    if state := task.final_state:
        moved = state.model_copy(update={key: f"{task.id}/{key}" for key in state.folders})
        task = task.model_copy(update={"final_state": moved})
    files = {place: home / "harnesses" / harness.name / str(n) for n, place in enumerate(places.get(harness.name, []))}
    loop = job.config.judge_loop.model_copy(update={"runs_dir": home / "runs"})
    return replace(
        job,
        task=task.in_library(home / "tasks"),
        harness=harness.model_copy(update={"files": files}),
        config=job.config.model_copy(update={"judge_loop": loop}),
    )


def unpack(parcel: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    archive.unpack(io.BytesIO(parcel), folder.resolve())


def take_run_folder(job: Job) -> bytes:
    """Pack and remove it. It goes without links, which would lead somewhere else on the driver."""
    folder = RunFolder.of(job)
    found = {str(path.relative_to(folder.path.parent)): path for path in (folder.path, folder.private) if path.exists()}
    try:
        return _pack(found, lambda member: member.isfile() or member.isdir())
    finally:
        for path in found.values():
            remove(path)


def unpack_run_folder(parcel: bytes, job: Job) -> None:
    folder = RunFolder.of(job)
    folder.create()
    unpack(parcel, folder.path.parent)
    folder.seal()


def _pack_task(task: TaskSpec, source: Path) -> bytes:
    """A repository goes as its snapshot's one commit, so a node gets neither its history nor other tasks."""
    if task.track is TaskTrack.JUDGE_LOOP:
        return _pack({entry.name: entry for entry in source.iterdir()})
    entries = from_path(task, source).folder.iterdir()
    return _pack({entry.name: entry for entry in entries if entry.name != ".git" or is_git(source)})


def _pack_files(harness: HarnessSpec) -> bytes:
    return _pack({str(n): source.resolve() for n, source in enumerate(find_files(harness.files).values())})


def _pack(sources: Mapping[str, Path], wanted: Callable[[tarfile.TarInfo], bool] = lambda _: True) -> bytes:
    content = io.BytesIO()

    def admit(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if member.islnk():  # uv and git make these, and each has to arrive as a file
            member.type, member.size = tarfile.REGTYPE, (source / Path(member.name).relative_to(name)).stat().st_size
        if content.tell() + member.size > MAX_BYTES:
            raise SetupError(f"{source} takes what is sent to a node past its limit of {MAX_BYTES >> 30} GB.")
        return member if wanted(member) else None

    with tarfile.open(fileobj=content, mode="w") as parcel:
        for name, source in sources.items():
            parcel.add(source, name, filter=admit)
    return content.getvalue()
