"""A package's page in an npm registry, as it stood on the task's day."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from yarl import URL

from harness_evaluator.tasks.mirror.policy import MirrorPolicy

WITH_TIMES = "application/json"
ABBREVIATED = "application/vnd.npm.install-v1+json, application/json;q=0.8"
_RELEASE = re.compile(r"(\d+)\.(\d+)\.(\d+)(\+.*)?")


@dataclass(frozen=True, slots=True)
class Packument:
    text: str
    """Empty if no version is left."""
    tarballs: dict[str, URL]
    """Where the registry has each, by its file name at the mirror."""


def read_packument(name: str, url: URL, content: bytes, policy: MirrorPolicy, registry_url: str) -> Packument:
    """The rest of the page, such as its README, is that of the newest release, and is left out."""
    page, versions, tarballs = json.loads(content), {}, {}
    times = page.get("time", {})
    for version, entry in page.get("versions", {}).items():
        dist, filename = entry.get("dist", {}), tarball_name(name, version)
        is_own = str(entry.get("name")).lower() in policy.own.npm  # a registry may have it under a second name
        if "tarball" in dist and not (is_own or policy.is_too_new(times.get(version))):
            tarballs[filename] = url.join(URL(dist["tarball"], encoded=True))
            sums = {key: dist[key] for key in ("integrity", "shasum") if key in dist}
            public = {key: value for key, value in entry.items() if key not in ("_resolved", "_from", "readme")}
            versions[version] = public | {"dist": {**sums, "tarball": f"{registry_url}/{name}/-/{filename}"}}
    if not versions:
        return Packument("", {})
    kept = {"name": name, "dist-tags": _tags(page.get("dist-tags", {}), versions), "versions": versions}
    if published := {version: times[version] for version in versions if version in times}:
        kept["time"] = published | {"created": min(published.values()), "modified": max(published.values())}
    return Packument(json.dumps(kept), tarballs)


def tarball_name(name: str, version: str) -> str:
    return f"{name.rpartition('/')[2]}-{version}.tgz"


def _tags(tags: dict[str, Any], versions: Collection[str]) -> dict[str, str]:
    """A tag on a later version is dropped. `latest` moves back to the highest release below it."""
    ceiling = _numbers(str(tags.get("latest")))
    releases = [version for version in versions if _numbers(version) and (not ceiling or _numbers(version) <= ceiling)]
    latest = max(releases, key=_numbers, default=list(versions)[-1])
    return {"latest": latest} | {tag: version for tag, version in tags.items() if version in versions}


def _numbers(version: str) -> tuple[int, ...]:
    """Empty for a pre-release."""
    found = _RELEASE.fullmatch(version)
    return tuple(map(int, found.groups()[:3])) if found else ()
