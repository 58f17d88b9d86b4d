"""A project's page in Python's simple API, read and written as JSON or as HTML."""

import html
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html.parser import HTMLParser
from typing import Any
from urllib.parse import quote

from packaging.utils import canonicalize_name
from yarl import URL

JSON_TYPE = "application/vnd.pypi.simple.v1+json"
ACCEPT = f"{JSON_TYPE}, text/html;q=0.1"
PROJECT = re.compile(r"[A-Za-z0-9][\w.-]{0,200}", re.ASCII)
_NAME_AND_VERSION = re.compile(r"(.+?)-v?(\d[^-]*?)(-.*\.(whl|egg)|(-\w+)?\.(tar\.\w+|tgz|zip))")
_PUBLIC_FOLDER = re.compile(r"/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}(?=/)")
_PASSED_ON = ("hashes", "requires-python", "yanked", "core-metadata", "size", "upload-time")


@dataclass(frozen=True, slots=True)
class Distribution:
    filename: str
    url: URL
    facts: dict[str, Any]
    """As the JSON form has them."""

    def address(self, files_url: str) -> str:
        """At the mirror. It ends as the public one does, so that a lock file keeps its addresses."""
        folder = _PUBLIC_FOLDER.search(self.url.path)
        return f"{files_url}/packages{folder[0] if folder else ''}/{quote(self.filename)}"


def project_of(filename: str) -> str | None:
    found = _NAME_AND_VERSION.fullmatch(filename)
    return canonicalize_name(found[1]) if found else None


def read_page(url: URL, content: bytes) -> list[Distribution]:
    text = content.decode("utf-8-sig", errors="replace")
    entries = json.loads(text)["files"] if text.lstrip().startswith("{") else _Links(text).entries
    return [
        Distribution(
            entry["filename"],
            url.join(URL(entry["url"], encoded=True)).with_fragment(None),
            {"hashes": {}} | {key: entry[key] for key in _PASSED_ON if entry.get(key)},
        )
        for entry in entries
        if project_of(entry["filename"])
    ]


class _Links(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.entries: list[dict[str, Any]] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        if tag == "a" and (address := given.get("href")):
            metadata = given.get("data-core-metadata") or given.get("data-dist-info-metadata")
            entry = {
                "filename": URL(address).name,
                "url": address,
                "hashes": _hashes(URL(address).fragment),
                "requires-python": given.get("data-requires-python"),
                "yanked": "data-yanked" in given and (given["data-yanked"] or True),
                "core-metadata": metadata and (_hashes(metadata) or metadata == "true"),
                "upload-time": given.get("data-upload-time"),
            }
            self.entries.append(entry)


def _hashes(text: str) -> dict[str, str]:
    name, _, value = text.partition("=")
    return {name: value} if value and name.startswith(("sha", "md5", "blake")) else {}


def as_json(project: str, files: Sequence[Distribution], files_url: str) -> str:
    entries = [{"filename": file.filename, "url": file.address(files_url), **file.facts} for file in files]
    versions = (found[2] for file in files if (found := _NAME_AND_VERSION.fullmatch(file.filename)))
    meta = {"api-version": "1.1" if all("size" in file.facts for file in files) else "1.0"}
    return json.dumps({"meta": meta, "name": project, "versions": list(dict.fromkeys(versions)), "files": entries})


def as_html(files: Iterable[Distribution], files_url: str) -> str:
    links = (f"<a {' '.join(_attributes(file, files_url))}>{html.escape(file.filename)}</a><br>\n" for file in files)
    return f"<!DOCTYPE html>\n<html><body>\n{''.join(links)}</body></html>\n"


def _attributes(file: Distribution, files_url: str) -> Iterator[str]:
    fragment = _one_hash(file.facts["hashes"])
    yield f'href="{html.escape(file.address(files_url) + (fragment and f"#{fragment}"))}"'
    for key in ("requires-python", "yanked", "core-metadata", "upload-time"):
        if value := file.facts.get(key):
            text = _one_hash(value) if isinstance(value, dict) else "true" if value is True else str(value)
            yield f'data-{key}="{html.escape(text)}"'


def _one_hash(hashes: dict[str, str]) -> str:
    name = "sha256" if "sha256" in hashes else next(iter(hashes), None)
    return f"{name}={hashes[name]}" if name else ""
