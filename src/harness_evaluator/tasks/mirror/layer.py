"""Runs in a box under the task's own Python (3.6 or later), and is never imported.

Makes a virtual environment of a few small files, which imports from the task's read-only one. Each cell gets a copy to
install into. To copy the task's own would take as long as a small cell does, and minutes for a large one.
"""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

BASE, LAYER = Path(sys.prefix), Path(sys.argv[1])
SITE = Path(sysconfig.get_paths()["purelib"])
FIRST_LINES = re.compile(rb"#!(/bin/sh\n'''exec' .*\n' '''|.*/bin/python[\d.]*)\n")
SHEBANG = b"#!/bin/sh\n'''exec' \"$(dirname \"$0\")/python\" \"$0\" \"$@\"\n' '''\n"
FACTS = ("METADATA", "INSTALLER", "WHEEL", "entry_points.txt", "direct_url.json", "uv_cache.json", "uv_build.json")


def add_program(source: Path, target: Path) -> None:
    """A script must start the layer's Python, or it would not see what the cell installs."""
    if source.is_symlink() or not source.is_file():
        target.symlink_to(os.readlink(str(source)) if source.is_symlink() else source)  # noqa: PTH115
        return
    with source.open("rb") as file:
        start = FIRST_LINES.match(file.read(1000))
    if start:
        target.write_bytes(SHEBANG + source.read_bytes()[start.end() :])
        target.chmod(0o755)
    else:
        target.symlink_to(source)


def add_record(source: Path, target: Path) -> None:
    """Installers take the package for one of the layer's. To replace it, they remove just this and its scripts."""
    target.mkdir()
    names = [name for name in FACTS if (source / name).exists()]
    for name in names:
        (target / name).symlink_to(source / name)
    listed = (source / "RECORD").read_bytes().splitlines() if (source / "RECORD").exists() else []
    own = [os.fsencode(target.name + "/" + name + ",,") for name in [*names, "RECORD"]]
    (target / "RECORD").write_bytes(b"\n".join([*own, *(line for line in listed if line.startswith(b"../"))]) + b"\n")


def main() -> None:
    site = LAYER / SITE.relative_to(BASE)
    site.mkdir(parents=True)
    (site / "task.pth").write_text("import site; site.addsitedir(" + ascii(str(SITE)) + ")\n")
    for record in SITE.glob("*.dist-info"):
        add_record(record, site / record.name)
    (LAYER / "bin").mkdir()
    for program in (BASE / "bin").iterdir():
        add_program(program, LAYER / "bin" / program.name)
    for entry in BASE.iterdir():
        target = LAYER / entry.name
        if entry.name in ("share", "etc", "include"):  # Packages put files there.
            shutil.copytree(str(entry), str(target), symlinks=True, copy_function=os.symlink)
        elif entry.is_symlink() or entry.name == "pyvenv.cfg":
            shutil.copy(str(entry), str(target), follow_symlinks=False)
        elif not target.exists() and entry.name != ".lock":
            target.symlink_to(entry)


if __name__ == "__main__":
    main()
