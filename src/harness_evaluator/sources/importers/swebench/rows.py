"""The rows of a data set, from JSON, JSONL, CSV or Parquet."""

import codecs
import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness_evaluator.errors import InputError
from harness_evaluator.installation import how_to_add

MAX_JSON_BYTES = 2**30
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".parquet")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


def read_rows(source: Path) -> Iterator[tuple[str, Any]]:
    """Each row with its place, from a file or a folder of them. A line that is not JSON comes as an `InputError`."""
    files = sorted(f for f in source.rglob("*") if f.suffix.lower() in _SUFFIXES) if source.is_dir() else [source]
    for file in files:
        yield from {".parquet": _parquet_rows, ".csv": _csv_rows}.get(file.suffix.lower(), _json_rows)(file)


def _csv_rows(file: Path) -> Iterator[tuple[str, Any]]:
    csv.field_size_limit(MAX_JSON_BYTES)  # A patch is often longer than the default.
    try:
        with file.open(encoding="utf-8-sig", newline="") as text:
            for number, row in enumerate(csv.DictReader(text, strict=True), 1):
                yield f"{file.name}, row {number}", {key: value for key, value in row.items() if key}
    except (csv.Error, UnicodeDecodeError) as error:
        raise InputError(f"{file}: not valid CSV: {error}. Fix it, or download it again.") from None


def _json_rows(file: Path) -> Iterator[tuple[str, Any]]:
    if file.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{file}: is larger than {MAX_JSON_BYTES >> 30} GB. Split it, or use Parquet.")
    content = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    whole = _parse(content)
    if not isinstance(whole, InputError):
        rows = whole if isinstance(whole, list) else [whole]
        yield from ((f"{file.name}, row {number}", row) for number, row in enumerate(rows, 1))
    elif content.lstrip().startswith(b"[") and file.suffix.lower() == ".json":
        raise InputError(f"{file}: {whole} Fix it, or download it again.")
    else:
        lines = enumerate(content.split(b"\n"), 1)
        yield from ((f"{file.name}, line {number}", _parse(line)) for number, line in lines if line.strip())


def _parse(content: bytes) -> Any:
    try:
        value = json.loads(content.decode())
        if _SURROGATE.search(content):  # json accepts half of a surrogate pair, which could never be written or sent
            json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        return InputError(f"not valid JSON: {error}.")
    return value


def _parquet_rows(file: Path) -> Iterator[tuple[str, Any]]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError(f"{file}: Parquet needs the `parquet` extra. {how_to_add('parquet')}") from None
    try:
        rows = (row for batch in parquet.ParquetFile(file).iter_batches(100) for row in batch.to_pylist())
        yield from ((f"{file.name}, row {number}", row) for number, row in enumerate(rows, 1))
    except ArrowException as error:
        raise InputError(f"{file}: is not a Parquet file: {error}") from None
