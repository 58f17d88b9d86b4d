"""The driver's files that a job names, sent to a node; and the folder that an attempt leaves, sent back."""

import io
import tarfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from harness_evaluator.adapters.files import find_files
from harness_evaluator.agent.job import Job
from harness_evaluator.config import HarnessSpec
from harness_evaluator.errors import SetupError
from harness_evaluator.evaluator.track import AttemptFolder
from harness_evaluator.evaluator.tracks import track_of
from harness_evaluator.sandbox.containers.guest import archive
from harness_evaluator.sandbox.files import remove

MAX_BYTES = 2**30


def packers_for(job: Job) -> dict[str, Callable[[], bytes]]:
    """By the folder that each gets on the node, how to pack it."""
    packers: dict[str, Callable[[], bytes]] = {f"tasks/{job.task.id}": lambda: _pack(track_of(job.task).files())}
    if job.harness.files:
        packers[f"harnesses/{job.harness.name}"] = lambda: _pack_files(job.harness)
    return packers


def on_node(job: Job, home: Path, places: Mapping[str, list[str]]) -> Job:
    """The job, with its paths turned to where its archives lie. `places` holds the keys of each harness's files."""
    harness = job.harness
    files = {place: home / "harnesses" / harness.name / str(n) for n, place in enumerate(places.get(harness.name, []))}
    loop = job.config.judge_loop.model_copy(update={"runs_dir": home / "runs"})
    return replace(
        job,
        task=track_of(job.task).moved_to(home / "tasks" / job.task.id),
        harness=harness.model_copy(update={"files": files}),
        config=job.config.model_copy(update={"judge_loop": loop}),
    )


def unpack(packed: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    archive.unpack(io.BytesIO(packed), folder.resolve())


def take_attempt_folder(job: Job) -> bytes:
    """Pack and remove it. It goes without links, which would lead somewhere else on the driver."""
    folder = track_of(job.task).attempt_folder(job)
    assert folder
    found = {str(path.relative_to(folder.path.parent)): path for path in (folder.path, folder.private) if path.exists()}
    try:
        return _pack(found, lambda member: member.isfile() or member.isdir())
    finally:
        for path in found.values():
            remove(path)


def unpack_attempt_folder(packed: bytes, folder: AttemptFolder) -> None:
    folder.create()
    unpack(packed, folder.path.parent)
    folder.seal()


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

    with tarfile.open(fileobj=content, mode="w") as tar:
        for name, source in sources.items():
            tar.add(source, name, filter=admit)
    return content.getvalue()
