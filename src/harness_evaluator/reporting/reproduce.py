"""The run file that a report gives for running the same cells again."""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from harness_evaluator.config import ModelRole, Provider
from harness_evaluator.config.entries import CLOUD_KEYS
from harness_evaluator.config.headers import HIDDEN
from harness_evaluator.config.hidden import HIDDEN_IN_TEXT
from harness_evaluator.config.run import DEFAULTS
from harness_evaluator.masking import SHORTEST_SECRET
from harness_evaluator.records import Row, Run
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal, digest_of
from harness_evaluator.store.run_files import every_entry, paired, pairs_of, read_run_file
from harness_evaluator.wording import some

WIDTH = 100
_MASKED = re.compile(rf"\*{{{SHORTEST_SECRET},}}")
_ADDRESS_WITHOUT_LOGIN = re.compile(r"://(?![^/\s]*@)")
_CHOOSE_TASKS = ("tasks", "tracks", "difficulties", "sample")

StoredFacts = Mapping[str, Any]
"""Those of a `Fingerprint`."""


def reproducing_file(store: Store, run: Run, rows: Sequence[Row]) -> str:
    """YAML with every harness, model and task of `rows`, which are all of the run's. Comments say what to mend first.

    A value that is not stored is written as hidden, so that `run` refuses the file until it is filled in.
    """
    facts = {(each.kind, each.name): each.facts for each in Journal(store, run.name).fingerprints()}
    harnesses, models, rebuilt = _entries(read_run_file(store.connection, run.name), facts, rows)
    settings = {key: value for key, value in run.config.items() if key not in _CHOOSE_TASKS}
    settings |= {"harnesses": harnesses, "models": models, "description": run.description or None}
    settings["repeats"] = max(run.config["repeats"], 1 + max((row.repeat for row in rows), default=0))
    if (judge := facts.get(("judge", ""))) and not settings.get("judge"):  # The default may change with a release.
        settings["judge"] = {"name": judge["name"], "provider": judge["provider"]}
    # By id, as a pattern or a sample would choose others from a library that has changed.
    tasks = sorted({row.task_id for row in rows}) or run.config["tasks"]
    text = yaml.safe_dump(_without_empty_keys(settings), sort_keys=False, width=WIDTH)
    text += yaml.safe_dump({"tasks": tasks}, default_flow_style=None, width=WIDTH)
    lines = (line for note in _notes(text, rebuilt, facts) for line in textwrap.wrap(note, WIDTH))
    return "".join(f"# {line}\n" for line in lines) + text


def _entries(
    stored: Mapping[str, Any], facts: Mapping[tuple[str, str], StoredFacts], rows: Sequence[Row]
) -> tuple[list[dict[str, Any]], list[Mapping[str, Any]], list[str]]:
    """The harnesses, the models, and the names of those that had to be rebuilt from their fingerprints."""
    arms = {(row.harness, row.model, row.reviewer) for row in rows}
    pairs = pairs_of(stored) | {(harness, name) for harness, *names in arms for name in names if name}
    harnesses = {entry["name"]: entry for entry in every_entry(stored, "harnesses")}
    models = {entry["name"]: entry for entry in every_entry(stored, "models")}
    lost_harnesses = sorted({harness for harness, _ in pairs} - harnesses.keys())
    lost_models = sorted({model for _, model in pairs} - models.keys())
    reviewers = {reviewer for *_, reviewer in arms}
    harnesses |= {name: _rebuilt_harness(name, facts.get(("harness", name), {})) for name in lost_harnesses}
    models |= {name: _rebuilt_model(name, facts.get(("model", name), {}), name in reviewers) for name in lost_models}
    as_run = [_as_run(entry, facts.get(("harness", name), {})) for name, entry in harnesses.items()]
    if any(HIDDEN in value for entry in as_run for value in entry["env"].values()):
        as_run = [entry | _marked({"env": entry["env"], "config": entry["config"]}) for entry in as_run]
    return paired(as_run, list(models.values()), pairs), list(models.values()), lost_harnesses + lost_models


def _as_run(entry: Mapping[str, Any], facts: StoredFacts) -> dict[str, Any]:
    """With the release that ran, in place of a tag or our default, and a mark where an address has lost its login."""
    env = entry["env"]
    marked = any(HIDDEN in value or _MASKED.search(value) for value in env.values())
    if not marked and facts.get("env", digest_of(env)) != digest_of(env):  # An earlier release left no mark.
        env = {name: _ADDRESS_WITHOUT_LOGIN.sub(f"://{HIDDEN}@", value) for name, value in env.items()}
    return {**entry, "version": facts.get("version") or entry.get("version"), "env": env}


def _marked(value: Any) -> Any:
    """A copy, with a mark that `run` refuses in place of the asterisks of each masked secret."""
    if isinstance(value, dict):
        return {key: _marked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item) for item in value]
    return _MASKED.sub(HIDDEN_IN_TEXT, value) if isinstance(value, str) else value


def _rebuilt_harness(name: str, facts: StoredFacts) -> dict[str, Any]:
    """A fingerprint has only a digest of `env` and of `files`, which shows whether there were any."""
    entry = {"name": name, "adapter": facts.get("adapter", HIDDEN), "config": facts.get("config", {})}
    entry |= {key: facts.get(key) for key in ("version", "docker_image", "without", "instructions")}
    entry["env"] = {} if facts.get("env") == digest_of({}) else {"ITS_VARIABLES": HIDDEN}
    entry["files"] = {} if facts.get("files") == digest_of({}) else {"its-files": HIDDEN}
    return entry


def _rebuilt_model(name: str, facts: StoredFacts, reviews: bool) -> dict[str, Any]:
    """A fingerprint says nothing of keys, headers or projects. An endpoint of one's own is likely to need some."""
    entry = {
        "name": name,
        "provider": facts.get("provider", HIDDEN),
        "role": ModelRole.REVIEW.value if reviews else None,
    }
    same_keys = ("model_id", "base_url", "region", "api_version", "effort", "price", "auth_mode", "cost_mode")
    entry |= {key: facts.get(key) for key in same_keys}
    if entry["base_url"] and "://" not in entry["base_url"]:  # A local server's port is no part of a fingerprint.
        entry["base_url"] = f"http://localhost/{HIDDEN}"
    if entry["base_url"] or entry["provider"] == Provider.SCRIPTED:
        entry["apis"] = facts["apis"]
    if entry["base_url"] or entry["provider"] in CLOUD_KEYS:
        entry["headers"] = {"Its-Headers": HIDDEN}
    return entry


def _notes(text: str, rebuilt: Sequence[str], facts: Mapping[tuple[str, str], StoredFacts]) -> Iterator[str]:
    if HIDDEN in text or HIDDEN_IN_TEXT in text:
        yield "Write the real value in each place that is marked as hidden. Until then, `run` refuses this file."
    if rebuilt:
        yield (
            f"These entries had left the run file, and are rebuilt from what their results record: {some(rebuilt, 20)}."
            " That leaves out a harness's env and files, and a model's api_key_env, headers and project."
        )
    current = DEFAULTS.model_dump(exclude_none=True)
    if (defaults := facts.get(("defaults", ""), current)) != current:
        yield (
            f"Where neither this file nor a task sets them, the run had the defaults {_in_one_line(defaults)}. "
            f"A new run has {_in_one_line(current)}."
        )


def _in_one_line(settings: StoredFacts) -> str:
    return yaml.safe_dump(dict(settings), default_flow_style=True, width=math.inf).strip()


def _without_empty_keys(value: object) -> object:
    """The run file without its empty keys. A harness's `config` and `env` stay as they are."""
    if isinstance(value, list):
        return [_without_empty_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    stated = {key: item if key in ("config", "env") else _without_empty_keys(item) for key, item in value.items()}
    return {key: item for key, item in stated.items() if item not in (None, [], {})}
