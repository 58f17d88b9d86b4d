"""Checks an npz file against the schema. It is read in pieces, and nothing in it is unpickled."""

import lzma
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

from harness_evaluator.config.base import Document, Strings
from harness_evaluator.evaluator.bundles.records import Code, Issue

if TYPE_CHECKING:
    import numpy as np

MAX_UNPACKED_BYTES = 2**32
_PIECE_BYTES = 2**22
_BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError, RuntimeError)
_BAD_HEADER = (ValueError, TypeError, SyntaxError, OverflowError, tokenize.TokenError)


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
