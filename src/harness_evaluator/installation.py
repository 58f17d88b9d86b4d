"""Where this package was installed from. Its name on PyPI is someone else's, so no advice may install it by name."""

import json
import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

PROGRAM = "harness-evaluator"
_LIBRARY_OF_EXTRA = {"bedrock": "botocore", "parquet": "pyarrow", "ray": "ray", "vertex": "google-auth"}


def runs_under_uvx() -> bool:
    return Path(sys.prefix).resolve().parent.name.startswith("archive-v")


def installed_from() -> str | None:
    """The address that the installer recorded, without any login for the web."""
    if not (origin := _origin()):
        return None
    url = re.sub(r"^(https?://)[^/]*@", r"\1", origin["url"])
    if repository := origin.get("vcs_info"):
        revision = repository.get("requested_revision")
        return f"{repository['vcs']}+{url}" + (f"@{revision}" if revision else "")
    return url


def how_to_add(extra: str) -> str:
    """A sentence that ends with the command which adds the extra to this installation."""
    source = installed_from() or "git+URL"
    # uv makes the environment anew, so it must also be given the extras that are here already.
    with_the_others = f"{PROGRAM}[{','.join(sorted({extra, *_installed_extras()}))}] @ {source}"
    if runs_under_uvx():
        return f"Start the command with:  {shlex.join(['uvx', '--from', with_the_others, PROGRAM])}"
    if Path(sys.prefix, "uv-receipt.toml").exists():
        return f"To add it:  {shlex.join(['uv', 'tool', 'install', with_the_others])}"
    python = sys.executable
    install = [python, "-m", "pip", "install"] if find_spec("pip") else ["uv", "pip", "install", "--python", python]
    if _origin().get("dir_info", {}).get("editable"):
        return f"To add it:  {shlex.join([*install, '-e', f'{unquote(urlsplit(source).path)}[{extra}]'])}"
    return f"To add it:  {shlex.join([*install, f'{PROGRAM}[{extra}] @ {source}'])}"


def _origin() -> dict[str, Any]:
    from importlib.metadata import distributions  # slow to load

    installed = next(iter(distributions(name=PROGRAM)), None)
    return dict(json.loads((installed and installed.read_text("direct_url.json")) or "{}"))


def _installed_extras() -> list[str]:
    from importlib.metadata import distributions

    return [extra for extra, library in _LIBRARY_OF_EXTRA.items() if any(distributions(name=library))]
