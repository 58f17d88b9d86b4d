"""The text of a run file to start from, with its comments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

Entry = Mapping[str, object]
FIRST_TASK = "swe-bugfix-001"
_TEMPLATE = """\
# Running this file again resumes the run. More repeats, tasks, harnesses or budget extend it.
{name}
# `harness-evaluator adapters` lists the rest. Each is installed on first use.
{harnesses}
# {advice}
{models}
# Ids or globs from `harness-evaluator tasks list`. One task shows that it works; a decision takes 30 or more.
{tasks}
# Stop paying for an option once it is beaten, and end when one is left. `never` runs everything.
stop: when_settled
repeats: 1
budget_usd: {budget_usd}
parallel_runs: 2
"""
_TO_REHEARSE = "To try the file at no cost, write `provider: scripted`, and give the run another name."
_TO_RUN_FOR_REAL = "A scripted model costs nothing. For a real run, write its real `provider`, and another run name."


@dataclass(frozen=True, slots=True)
class Starter:
    name: str = "harness-evaluator-first-run"
    harnesses: Sequence[Entry] = tuple({"name": name, "adapter": name} for name in ("claude-code", "opencode"))
    models: Sequence[Entry] = (
        {"name": "claude-sonnet-5", "provider": "anthropic", "api_key_env": "ANTHROPIC_API_KEY"},
    )
    library: Path | None = None
    """None for the bundled one."""
    tasks: Sequence[str] = (FIRST_TASK,)

    @property
    def text(self) -> str:
        is_first_try = tuple(self.tasks) == (FIRST_TASK,)
        library = {"task_library_path": str(self.library)} if self.library else {}
        sample = {} if is_first_try else {"sample": {"size": 30, "seed": 0}}
        is_scripted = all(model["provider"] == "scripted" for model in self.models)
        return _TEMPLATE.format(
            advice=_TO_RUN_FOR_REAL if is_scripted else _TO_REHEARSE,
            name=_as_yaml(name=self.name),
            harnesses=_as_yaml(harnesses=list(self.harnesses)),
            models=_as_yaml(models=list(self.models)),
            tasks=_as_yaml(**library, tasks=list(self.tasks), **sample),
            budget_usd=5 if is_first_try else 50,
        )


class _IndentingDumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _as_yaml(**keys: object) -> str:
    return yaml.dump(keys, Dumper=_IndentingDumper, sort_keys=False, allow_unicode=True, width=2**20)
