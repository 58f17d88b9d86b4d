"""Runs in a box after set-up, under the task's own Python (3.6 or later), and is never imported.

Makes each install of the repository editable, so that it imports each box's own files and keeps none of this commit's.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

REPOSITORY = Path.cwd()
SITE = Path(sysconfig.get_paths()["purelib"])
THIS_COPY = "__import__('os').environ.get('HARNESS_EVALUATOR_REPO', '/workspace/repo')"


def local_installs() -> Any:
    for record in list(SITE.glob("*.dist-info/direct_url.json")):
        origin = json.loads(record.read_text())
        folder = Path(unquote(urlparse(origin["url"]).path))
        if "dir_info" in origin and REPOSITORY in (folder, *folder.parents):
            yield record.parent, folder, origin["dir_info"].get("editable")


def make_editable(folder: Path) -> None:
    """A copy in site-packages would be tested in place of the agent's work."""
    shutil.rmtree(folder / "build/lib", ignore_errors=True)
    subprocess.check_call([sys.executable, "-m", "pip", "install", "--force-reinstall", "--no-deps", "-e", str(folder)])


def drop_description(metadata: Path) -> None:
    """It is the README, and often the changelog, of whichever commit was set up first."""
    metadata.write_bytes(metadata.read_bytes().partition(b"\n\n")[0] + b"\n")


def relocate() -> None:
    """In a sandbox with no mounts of its own, each box has the repository at another path."""
    here = str(REPOSITORY)
    for file in [*SITE.glob("*.pth"), *SITE.glob("_*editable*.py")]:
        lines = file.read_text().replace("'" + here, THIS_COPY + " + '").split("\n")
        follow = "import sys; sys.path.append(" + THIS_COPY + " + {!r})"
        file.write_text("\n".join(follow.format(x[len(here) :]) if x.startswith(here) else x for x in lines))


if __name__ == "__main__":
    for _, source, editable in local_installs():
        if not editable:
            make_editable(source)
    for info, source, _ in local_installs():
        drop_description(info / "METADATA")
        for egg in [*source.glob("*.egg-info"), *source.glob("*/*.egg-info")]:
            drop_description(egg / "PKG-INFO")
            (egg / "SOURCES.txt").write_text("")
    if os.environ.get("RELOCATE"):
        relocate()
