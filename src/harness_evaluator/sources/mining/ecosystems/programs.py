"""The compilers of this machine, which no task can bring with it."""

import os
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from harness_evaluator.sandbox.tools import on_path

# Neither is to download another version of itself.
_AS_INSTALLED = {"GOTOOLCHAIN": "local", "RUSTUP_AUTO_INSTALL": "0"}


def is_older(program: str, argument: str, needed: str) -> bool:
    """Whether the version that the program prints for this argument is before `needed`. False if it prints none."""
    found = on_path(program)
    installed = _version_of(found, argument) if found else ()
    return bool(installed) and installed < as_version(needed)


def as_version(text: str) -> tuple[int, ...]:
    found = re.search(r"(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?", text)
    return tuple(map(int, found.groups("0"))) if found else ()


@cache
def _version_of(program: Path, argument: str) -> tuple[int, ...]:
    """In the root folder: elsewhere, a version manager would obey a repository's files, which can name a program."""
    with suppress(OSError, subprocess.SubprocessError):
        env = os.environ | _AS_INSTALLED
        return as_version(subprocess.check_output([program, argument], cwd="/", env=env, text=True, timeout=60))
    return ()
