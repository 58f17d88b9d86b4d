"""The public output contract, and the copy of a box's outputs that is held to it."""

import lzma
import math
import os
import posixpath
import stat
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, model_validator

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config.base import Document, Strings
from harness_evaluator.config.files import read_json
from harness_evaluator.errors import InputError, SetupError
from harness_evaluator.evaluator.judge_loop.environment import BundleEnvironment
from harness_evaluator.sandbox import Box, files
from harness_evaluator.tasks.folders import MAX_PATH_BYTES, within

if TYPE_CHECKING:
    import numpy as np


MAX_ENTRIES = 20_000
MAX_BYTES = 2**30
_CHANGED = (FileNotFoundError, NotADirectoryError, PermissionError)
MAX_UNPACKED_BYTES = 2**32
_PIECE_BYTES = 2**22
_BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError, RuntimeError)
_BAD_HEADER = (ValueError, TypeError, SyntaxError, OverflowError, tokenize.TokenError)
DEFAULT_TEMPLATE = "outputs/{case_id}.npz"
D = TypeVar("D", bound=Document)


@dataclass(slots=True)
class Copied:
    files: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    links: set[str] = field(default_factory=set)
    """Left behind, since they could lead anywhere."""
    excess: str = ""
    """The limit that ended the copy early, if one did."""


async def copy_out(box: Box, folder: str, target: Path) -> Copied:
    async with box.download(folder) as source:
        return await in_thread(_copy, source, target)


def _copy(source: Path, target: Path) -> Copied:
    copied, entries, size = Copied(), 0, 0
    target.mkdir(parents=True, exist_ok=True)
    # From the parent, so that the folder itself cannot be swapped for a link.
    waiting: list[tuple[str, ...]] = [()]
    while waiting:
        parts = waiting.pop()
        with suppress(*_CHANGED), files.opened(source.parent, (source.name, *parts)) as folder:
            with os.scandir(folder) as listing:
                found = sorted(islice(listing, MAX_ENTRIES + 1), key=lambda entry: entry.name)
            for entry in found:
                name, entries = "/".join((*parts, entry.name)), entries + 1
                if entries > MAX_ENTRIES or len(os.fsencode(name)) > MAX_PATH_BYTES:
                    copied.excess = f"over {MAX_ENTRIES:,} files, or a path of over {MAX_PATH_BYTES} bytes"
                    return copied
                if entry.is_symlink():
                    copied.links.add(name)
                elif entry.is_dir(follow_symlinks=False):
                    (target / name).mkdir(exist_ok=True)
                    copied.folders.add(name)
                    waiting.append((*parts, entry.name))
                elif (length := _copy_file(folder, entry.name, target / name, MAX_BYTES - size)) is not None:
                    if (size := size + length) > MAX_BYTES:
                        copied.excess = f"over {MAX_BYTES >> 20} MB of files"
                        return copied
                    copied.files.add(name)
    return copied


def _copy_file(folder: int, name: str, target: Path, room: int) -> int | None:
    """The file's size, or None if it is no regular file. It is copied if there is room."""
    try:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except OSError:
        return None
    try:
        facts = os.fstat(descriptor)
        if not stat.S_ISREG(facts.st_mode):
            return None
        if facts.st_size <= room:
            with target.open("wb") as copy:  # no further than its size now, as it may be growing
                for start in range(0, facts.st_size, _PIECE_BYTES):
                    copy.write(os.read(descriptor, min(_PIECE_BYTES, facts.st_size - start)))
            target.chmod(0o755 if facts.st_mode & stat.S_IXUSR else 0o644)
        return facts.st_size
    finally:
        os.close(descriptor)


class Code(StrEnum):
    MISSING_OUTPUT_FILE = "missing_output_file"
    PATH_OUTSIDE_OUTPUTS = "path_outside_outputs"
    MISSING_ARRAY_KEY = "missing_array_key"
    SHAPE_MISMATCH = "shape_mismatch"
    DTYPE_MISMATCH = "dtype_mismatch"
    NON_FINITE_VALUES = "non_finite_values"
    SCHEMA_READ_FAILED = "schema_read_failed"
    CASES_READ_FAILED = "cases_read_failed"
    NPZ_READ_FAILED = "npz_read_failed"
    VALIDATOR_RUNTIME_FAILED = "validator_runtime_failed"


@dataclass(frozen=True, slots=True)
class Issue:
    code: Code
    message: str
    path: str | None = None
    key: str | None = None
    details: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class ContractCheck:
    files: tuple[str, ...]
    issues: tuple[Issue, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.issues


def _known_dtypes(names: tuple[str, ...]) -> tuple[str, ...]:
    import numpy as np

    for name in names:
        try:
            np.dtype(name)
        except (TypeError, SyntaxError):
            raise ValueError(f"NumPy has no dtype {name!r}. Write one such as float64.") from None
    return names


class Array(Document):
    key: str
    required: bool = True
    shape: Any = None
    """Checked only if it is a list of integers."""
    dtype: Annotated[Strings, AfterValidator(_known_dtypes)] = ()


class Rules(Document):
    finite_only: bool = True
    allow_cast: bool = False


def check_arrays(file: Path, name: str, arrays: Sequence[Array], rules: Rules) -> Iterator[Issue]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            if sum(member.file_size for member in members.values()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GB")
            for array in arrays:
                if array.key in members:
                    with archive.open(members[array.key]) as stream:
                        yield from _check_array(stream, name, array, rules)
                elif array.required:
                    message, details = f"{name} has no array {array.key}.", {"found": sorted(members)[:50]}
                    yield Issue(Code.MISSING_ARRAY_KEY, message, name, array.key, details)
    except _BAD_ARCHIVE + _BAD_HEADER as error:
        yield Issue(Code.NPZ_READ_FAILED, f"{name} cannot be read as an npz file: {error!s:.300}.", name)


def _check_array(stream: IO[bytes], name: str, array: Array, rules: Rules) -> Iterator[Issue]:
    from numpy.lib import format as npy

    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise ValueError(f"{array.key} holds Python objects, and pickles are not allowed")

    def mismatch(code: Code, what: str, expected: object, actual: object) -> Issue:
        message = f"{name}: {array.key} has the {what} {actual}, and should have {expected}."
        return Issue(code, message, name, array.key, {"expected": expected, "actual": actual})

    fixed = isinstance(array.shape, list) and all(type(size) is int for size in array.shape)
    if fixed and list(shape) != array.shape:
        yield mismatch(Code.SHAPE_MISMATCH, "shape", array.shape, list(shape))
    if array.dtype and not any(_fits(dtype, wanted, rules) for wanted in array.dtype):
        yield mismatch(Code.DTYPE_MISMATCH, "dtype", " or ".join(array.dtype), str(dtype))
    if not _is_finite(stream, dtype, math.prod(shape) * dtype.itemsize) and rules.finite_only:
        yield Issue(Code.NON_FINITE_VALUES, f"{name}: {array.key} holds NaN or infinity.", name, array.key)


def _fits(dtype: "np.dtype[Any]", name: str, rules: Rules) -> bool:
    import numpy as np

    wanted = np.dtype(name)
    if not wanted.itemsize:  # text of any length
        return dtype.kind == wanted.kind
    return bool(np.can_cast(dtype, wanted, "safe" if rules.allow_cast else "equiv"))


def _is_finite(stream: IO[bytes], dtype: "np.dtype[Any]", size: int) -> bool:
    """Reads to the end in any case, which finds an array that is cut short."""
    import numpy as np

    finite = True
    while size > 0:
        if len(piece := stream.read(wanted := min(size, _PIECE_BYTES))) < wanted:
            raise ValueError("an array is shorter than its header says")
        finite = finite and (dtype.kind not in "fc" or bool(np.isfinite(np.frombuffer(piece, dtype)).all()))
        size -= wanted
    return finite


class Case(Document):
    id: str | None = None
    input_dir: str | None = None
    params: Any = None
    expected_output: str | None = None


class Cases(Document):
    cases: tuple[Case, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _read_list(cls, data: Any) -> Any:
        return {"cases": data} if isinstance(data, list) else data


class Template(Document):
    path_template: str | None = None


class Schema(Template):
    submission: Template = Template()
    format: Any = None
    arrays: tuple[Array, ...] = ()
    validation: Rules = Rules()


@dataclass(frozen=True, slots=True)
class Contract:
    schema: Schema
    cases: tuple[Case, ...]
    """Each with its id and its output filled in."""

    @classmethod
    def of(cls, environment: BundleEnvironment) -> Self:
        """Raises `SetupError` for a contract that no agent could meet."""
        points = environment.bundle.manifest.entrypoints
        schema = _read(environment, Schema, points.output_schema, Code.SCHEMA_READ_FAILED)
        template = schema.submission.path_template or schema.path_template or DEFAULT_TEMPLATE
        cases = []
        for index, case in enumerate(_read(environment, Cases, points.cases, Code.CASES_READ_FAILED).cases):
            name = case.id or f"case_{index:03}"
            output = _normalise(case.expected_output or template.replace("{case_id}", name), "")
            if not output.startswith("outputs/"):
                raise SetupError(f"{points.cases}: the output of {name} would be {output}. Put it under outputs/.")
            cases.append(case.model_copy(update={"id": name, "expected_output": output}))
        return cls(schema, tuple(cases))

    def check(self, outputs: Path, copied: Copied, named: Sequence[str], run_folder: str) -> ContractCheck:
        """Hold a copy of `outputs/` to the contract. `run_folder` is what the agent calls its own."""
        asked = (*named, *(case.expected_output or "" for case in self.cases))
        files = tuple(dict.fromkeys(_normalise(name, run_folder) for name in asked))
        if copied.excess:
            return ContractCheck(files, (Issue(Code.VALIDATOR_RUNTIME_FAILED, f"outputs/ has {copied.excess}."),))
        return ContractCheck(files, tuple(issue for name in files for issue in self._check_file(outputs, copied, name)))

    def _check_file(self, outputs: Path, copied: Copied, name: str) -> Iterator[Issue]:
        inner, as_npz = name.removeprefix("outputs/"), any(array.required for array in self.schema.arrays)
        if inner == name:
            yield Issue(Code.PATH_OUTSIDE_OUTPUTS, f"{name} is not inside outputs/.", name)
        elif within(inner, copied.links):
            yield Issue(Code.PATH_OUTSIDE_OUTPUTS, f"{name} is reached by a link. Write the file itself.", name)
        elif inner not in copied.files and (as_npz or inner not in copied.folders):
            yield Issue(Code.MISSING_OUTPUT_FILE, f"{name} does not exist, or is not a regular file.", name)
        elif as_npz:
            yield from check_arrays(outputs / inner, name, self.schema.arrays, self.schema.validation)


def _read(environment: BundleEnvironment, kind: type[D], name: str, code: Code) -> D:
    try:
        return kind.parse(read_json(file), file) if (file := environment.contents.files.get(name)) else kind()
    except InputError as error:
        raise SetupError(f"{code}: {error}") from None


def _normalise(name: str, run_folder: str) -> str:
    path = posixpath.normpath(name.replace("\\", "/"))
    return path.removeprefix(f"{run_folder}/") if run_folder else path
