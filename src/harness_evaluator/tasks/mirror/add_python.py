"""Runs in a grading box under the task's own Python (3.6 or later), and is never imported.

Installs requirements into a folder of their own, takes out whatever would act on the tests by merely being there, and
then puts that folder before the environment's packages.
"""

import configparser
import json
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path
from typing import Any

FOLDER = Path(sys.argv[1])
PIP = [str(FOLDER / "bin/python"), "-m", "pip"]
SITE = Path(sysconfig.get_paths()["purelib"])


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_of(record: Path) -> str:
    return normalised(record.name.partition("-")[0])


def install(wanted: Any, installed: Any) -> None:
    """One package that does not exist must not keep out the others."""
    of_the_runner = [name for name in installed if name in wanted["barred"] or name.startswith("pytest-")]
    kept = [name for name in of_the_runner if name not in wanted["trusted"]]
    (FOLDER / "kept.txt").write_text("".join(name + "==" + installed[name] + "\n" for name in kept))
    pip = [*PIP, "install", "--quiet", "--retries=2", "--no-compile", "--constraint", str(FOLDER / "kept.txt"), "--"]
    lines = [line for name, line, replaces in wanted["requirements"] if replaces or name not in installed]
    if lines and subprocess.call([*pip, *lines]) and len(lines) > 1:
        for line in lines:
            subprocess.call([*pip, line])


def disarm(packages: Path, wanted: Any, installed: Any) -> None:
    for entry in packages.iterdir():
        if entry.name.partition(".")[0] in wanted["barred"]:
            shutil.rmtree(str(entry)) if entry.is_dir() else entry.unlink()
    for file in packages.glob("*-info/entry_points.txt"):
        if name_of(file.parent) not in (*wanted["trusted"], *installed):
            points = configparser.RawConfigParser(delimiters=("=",), strict=False)
            points.optionxform = str  # type: ignore[assignment,method-assign]
            points.read(str(file), encoding="utf-8")
            points.remove_section("pytest11")
            with file.open("w", encoding="utf-8") as stream:
                points.write(stream)


def put_on_path(packages: Path, siblings: Any) -> None:
    """As a plain entry of sys.path, so that its own .pth files are not run. An image's packages are read-only.

    The repository's other projects go last, since the work may have put any module in them.
    """
    before = "min(n for n, p in enumerate(sys.path) if p.endswith('-packages'))"
    line = "import sys; sys.path.insert(" + before + ", " + ascii(str(packages)) + ")\n"
    folders = [str(Path(folder, inner)) for folder in siblings for inner in ("src", "")]
    last = "import sys; sys.path += " + ascii(folders) + "\n"
    place = SITE if os.access(str(SITE), os.W_OK) else Path(site.getusersitepackages())
    place.mkdir(parents=True, exist_ok=True)
    (place / "added.pth").write_text(line)
    (place / "~siblings.pth").write_text(last)  # They are read in the order of their names.


def add_programs() -> None:
    """Those whose names are free. An image's own folder of programs is read-only."""
    for program in (FOLDER / "bin").iterdir():
        if not shutil.which(program.name):
            with suppress(OSError):
                Path(sys.executable).with_name(program.name).symlink_to(program)


def main(wanted: Any) -> None:
    venv.create(str(FOLDER), symlinks=True)
    (packages,) = FOLDER.glob("lib/*/site-packages")
    (packages / "task.pth").write_text("".join(folder + "\n" for folder in sys.path if folder))
    listed = json.loads(subprocess.check_output([*PIP, "list", "--format=json"]))
    installed = {normalised(each["name"]): each["version"] for each in listed}
    install(wanted, installed)
    disarm(packages, wanted, installed)
    put_on_path(packages, [folder for name, folder in wanted["siblings"] if name not in installed])
    add_programs()


if __name__ == "__main__":
    main(json.loads(sys.argv[2]))
