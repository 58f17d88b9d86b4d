"""Harbor's task folders, as Terminal-Bench has them."""

import os
import re
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

from harness_evaluator.config import TaskDifficulty
from harness_evaluator.errors import InputError
from harness_evaluator.sources.importers import FILES, ImportEntry, TaskDraft, make_task, read_text
from harness_evaluator.sources.library import slug

UNLIMITED_SECONDS = 3600
"""For an agent that the task gives no limit."""
_MARKS = {"task.toml", "instruction.md", "task.yaml"}
_CANARY = re.compile(
    r"\A(?:[ \t]*(?:#.*canary.*|<!--.*canary.*-->)[ \t]*\n\s*?(?=^|\Z))+", re.IGNORECASE | re.MULTILINE
)
_FROM_HOST = re.compile(r"\$\{(\w+)(?::-(.*))?\}")
_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}

Table = Mapping[str, Any]


def entries(source: Path, library: Path) -> Iterator[ImportEntry]:
    """If the library lies inside `source`, the copies of tasks in it are passed over."""
    copies = (library / FILES).resolve()
    for place, folders, files in os.walk(source):
        folder = Path(place)
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and (folder / name).resolve() != copies
        )
        if _MARKS & {*files} or {"environment", "tests"} <= {*folders}:
            folders.clear()
            name = folder.resolve().name
            yield ImportEntry(str(folder), name, partial(_draft, folder, slug(name)))


def _draft(folder: Path, task_id: str) -> TaskDraft:
    if (folder / "task.yaml").exists() and not (folder / "task.toml").exists():
        raise InputError("it is in Terminal-Bench's first format. Convert it with `harbor tasks migrate`.")
    try:
        settings = tomllib.loads(read_text(folder, "task.toml"))
        if lacking := [feature for feature, used in _features(folder, settings).items() if used]:
            raise InputError(f"not supported: {'; '.join(lacking)}.")
        keys = _keys(folder, settings, f"{FILES}/{task_id}")
    except InputError:
        raise
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError) as error:
        raise InputError(f"task.toml is malformed: {error}") from None
    prompt = _CANARY.sub("", read_text(folder, "instruction.md")).strip()
    if not prompt:
        raise InputError("instruction.md is empty.")
    read_text(folder, "tests/test.sh")
    task = make_task(id=task_id, task_prompt=prompt + "\n", **keys)
    assert task.final_state
    parts = [Path(part).name for part in task.final_state.folders.values()]
    if linked := [part for part in parts if (folder / part).is_symlink()]:
        raise InputError(f"{linked[0]} is a link. Put the folder itself there.")
    return TaskDraft(task, partial(_copy, folder, parts))


def _copy(folder: Path, parts: list[str], target: Path) -> None:
    for part in parts:
        shutil.copytree(folder / part, target / part, symlinks=True)
    for script in (target / "tests/test.sh", target / "solution/solve.sh"):
        if script.is_file() and not script.is_symlink():  # git on Windows gives them line ends that no shell takes
            script.write_bytes(script.read_bytes().replace(b"\r\n", b"\n"))


def _features(folder: Path, settings: Table) -> dict[str, object]:
    """The features of Harbor that are not supported here, and whether the task uses each."""
    box, agent, verifier = (settings.get(name, {}) for name in ("environment", "agent", "verifier"))
    modes = {table.get("network_mode", _network_mode(box)) for table in (box, agent, verifier)}
    has_dockerfile = (folder / "environment/Dockerfile").is_file()
    dockerfile = read_text(folder, "environment/Dockerfile") if has_dockerfile else ""
    uploads = box.get("docker_image") and not has_dockerfile and any((folder / "environment").glob("*"))
    separate = verifier.get("environment_mode") == "separate" or "environment" in verifier
    return {
        "several steps": settings.get("steps"),
        "Docker Compose": any((folder / "environment").glob("*compose.y*ml")),
        "files to upload into a prebuilt image": uploads,
        "GPUs": box.get("gpus") or box.get("gpu_types"),
        "TPUs": box.get("tpu"),
        "Windows": str(box.get("os")).lower() == "windows",
        "MCP servers": box.get("mcp_servers"),
        "skills": box.get("skills_dir"),
        "a health check": box.get("healthcheck"),
        "an ENTRYPOINT": re.search(r"^\s*ENTRYPOINT\s+(?!\[\s*\])", dockerfile, re.MULTILINE | re.IGNORECASE),
        "a network allowlist": "allowlist" in modes,
        "a network that changes between phases": len(modes - {"allowlist"}) > 1,
        "a separate verifier": separate,
        "collect commands": verifier.get("collect"),
        "a user other than the image's": "user" in agent or "user" in verifier,
        "a starting trajectory": (folder / "trajectory.json").exists(),
    }


def _network_mode(box: Table) -> str:
    return str(box.get("network_mode") or ("public" if box.get("allow_internet", True) else "no-network"))


def _keys(folder: Path, settings: Table, home: str) -> dict[str, object]:
    box, agent, verifier, metadata, about = (
        settings.get(name, {}) for name in ("environment", "agent", "verifier", "metadata", "task")
    )
    if not (box.get("docker_image") or (folder / "environment/Dockerfile").is_file()):
        raise InputError("it has neither a docker_image nor environment/Dockerfile.")
    memory = str(box.get("memory", "")).strip().upper()
    agent_seconds = ceil(agent.get("timeout_sec", UNLIMITED_SECONDS))
    difficulty = str(metadata.get("difficulty")).lower()
    state = {
        "tests": f"{home}/tests",
        "solution": f"{home}/solution" if (folder / "solution/solve.sh").is_file() else None,
        "build": None if box.get("docker_image") else f"{home}/environment",
        "workdir": box.get("workdir"),
        "timeout_seconds": ceil(verifier.get("timeout_sec", 600)),
        "tests_env": _variables(verifier),
        "solution_env": _variables(settings.get("solution", {})),
        "network": agent.get("network_mode", _network_mode(box)) == "public",
        "memory_mb": box.get("memory_mb") or (ceil(float(memory[:-1]) * _MEGABYTES[memory[-1]]) if memory else None),
        "cpus": box.get("cpus"),
    }
    return {
        "name": about.get("name") or folder.resolve().name,
        "description": about.get("description"),
        "difficulty": difficulty if difficulty in list(TaskDifficulty) else None,
        "docker_image": box.get("docker_image"),
        "env": _variables(box),
        "final_state": state,
        "timeout_seconds": agent_seconds,
        "agent_timeout_seconds": agent_seconds,
        "metadata": {**metadata, **({"authors": about["authors"]} if "authors" in about else {}), "source": "Harbor"},
    }


def _variables(table: Table) -> dict[str, str]:
    """Harbor fills ${NAME} from the host, by which a task could ask for any secret. Here it gets its fallback."""
    variables = {}
    for name, value in table.get("env", {}).items():
        asked = _FROM_HOST.fullmatch(str(value))
        if asked and asked[2] is None:
            raise InputError(f"not supported: variables from the host ({asked[1]}). Write its value in task.toml.")
        variables[name] = asked[2] if asked else str(value)
    return variables
