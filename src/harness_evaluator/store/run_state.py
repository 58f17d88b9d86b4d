"""Whether a run is under way, and if it is not, why it stopped and how to go on."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from harness_evaluator.config import CostMode
from harness_evaluator.records import Run, Status, StopReason
from harness_evaluator.store.database import Store
from harness_evaluator.store.journal import LaunchEnding
from harness_evaluator.store.lock import Holder
from harness_evaluator.store.totals import CellCounts, tally
from harness_evaluator.wording import dollars

ANY_RUN_FILE = "harness-evaluator run RUN_FILE"
_ROUNDING_USD = 1e-9
_WITHOUT_RESULT = f"run_name = ? AND status IN ('{Status.PENDING}', '{Status.RUNNING}', '{Status.FAILED}')"
_LAST_CALL = f"""
SELECT max(started_at + coalesce(latency_ms, 0) / 1000) FROM calls
WHERE run_name = ?1 AND cell_id IN (SELECT cell_id FROM cells WHERE run_name = ?1 AND status = '{Status.RUNNING}')
"""


class RunStatus(StrEnum):
    RUNNING = "running"
    REGRADING = "regrading"
    FINISHED = "finished"
    """Every cell has a result, or needs none."""
    KILLED = "killed"
    INTERRUPTED = "interrupted"
    ERROR = "error"
    BUDGET_SPENT = "budget_spent"
    KEY_REJECTED = "key_rejected"
    ACCOUNT_STOPPED = "account_stopped"
    LOGIN_EXPIRED = "login_expired"
    MODEL_REJECTED = "model_rejected"
    PROVIDER_OUTAGE = "provider_outage"
    PILOT_DONE = "pilot_done"
    STOPPED = "stopped"
    """Cells are left to run, and the database does not say why."""
    INCOMPLETE = "incomplete"
    """Every cell was tried, and some got no result for reasons of their own."""


_WORDS = {
    RunStatus.RUNNING: ("Running", "This run is under way."),
    RunStatus.REGRADING: ("Regrading", "This run's results are being graded again."),
    RunStatus.FINISHED: ("Finished", "This run has finished."),
    RunStatus.KILLED: (
        "Stopped: killed",
        "This run has stopped: its process was killed, or the database was copied while it ran.",
    ),
    RunStatus.INTERRUPTED: ("Stopped: interrupted", "This run has stopped: it was interrupted, as by Ctrl-C."),
    RunStatus.ERROR: ("Stopped: error", "This run has stopped: its process ended with an error."),
    RunStatus.BUDGET_SPENT: ("Stopped: budget spent", "This run has stopped: its budget ran out."),
    RunStatus.KEY_REJECTED: ("Stopped: key rejected", "This run has stopped: a provider rejected its key."),
    RunStatus.ACCOUNT_STOPPED: ("Stopped: account refused", "This run has stopped: a provider refused the account."),
    RunStatus.LOGIN_EXPIRED: ("Stopped: login expired", "This run has stopped: a login expired."),
    RunStatus.MODEL_REJECTED: ("Stopped: model rejected", "This run has stopped: a provider rejected some requests."),
    RunStatus.PROVIDER_OUTAGE: ("Stopped: provider down", "This run has stopped: a provider kept failing."),
    RunStatus.PILOT_DONE: ("Pilot done", "This run's pilot is done, and the rest has not been started."),
    RunStatus.STOPPED: ("Stopped", "This run has stopped before its end."),
    RunStatus.INCOMPLETE: ("Incomplete", "This run has ended, and is incomplete."),
}
_AT_WORK: dict[Holder | None, RunStatus] = {Holder.RUN: RunStatus.RUNNING, Holder.REGRADE: RunStatus.REGRADING}
_GOALS = {RunStatus.PILOT_DONE: "To run the rest", RunStatus.INCOMPLETE: "To try those again"}
# The reasons that hold up other cells too, each with what to do first. A run's status is the first that it has.
_REMEDIES = {
    StopReason.KEY_REJECTED: "set a key that works",
    StopReason.ACCOUNT_STOPPED: "check the account's credit and limits",
    StopReason.LOGIN_EXPIRED: "log in again",
    StopReason.MODEL_REJECTED: "check the model's entry against the errors",
    StopReason.PROVIDER_OUTAGE: "check that the provider answers",
}


@dataclass(frozen=True, slots=True)
class RunState:
    kind: RunStatus
    active: bool
    """A process is at work on the run, so its figures may change at any moment."""
    stopped: bool
    """Some cells have no result, and no process is going to give them one."""
    label: str
    """A few words, for a list of runs."""
    summary: str
    """What happened, in whole sentences."""
    advice: str
    """How to go on. It leads up to `command`, if there is one. Empty unless the run has stopped."""
    command: str
    last_active_at: str
    """When the run last did anything."""
    needs_budget: bool = False
    """A resume would do nothing until `budget_usd` is raised."""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.summary, self.advice))) + (f"  {self.command}" if self.command else "")


@dataclass(frozen=True, slots=True)
class _Launch:
    """The run's latest start. One from before format 7 is not recorded, and has these defaults."""

    command: str | None = None
    pilot: bool = False
    ending: str | None = LaunchEnding.INCOMPLETE
    ended_at: str | None = None


def run_state(store: Store, run: Run, counts: CellCounts | None = None) -> RunState:
    """`counts` saves a second tally. Only `active` depends on anything outside the database."""
    counts = counts or tally(store, run.name)
    sql = "SELECT command, pilot, ending, ended_at FROM launches WHERE run_name = ?"
    launch = _Launch(*store.connection.execute(sql, [run.name]).fetchone() or ())
    last_active_at = _last_active_at(store, run, counts, launch)
    at_work = _AT_WORK.get(store.holders.of(run.name))
    if at_work or not counts.no_result:
        kind = at_work or RunStatus.FINISHED
        return RunState(kind, bool(at_work), False, *_WORDS[kind], "", "", last_active_at)
    obstacles, out_of_money = _obstacles(store, run), _budget_is_in_the_way(store, run, counts)
    kind = (
        RunStatus.KILLED if _was_killed(store, run, launch) else _why_stopped(counts, launch, obstacles, out_of_money)
    )
    label, summary = _WORDS[kind]
    remedies = [_REMEDIES[reason] for reason in obstacles]
    if out_of_money:
        drawn = "spent or held" if counts.held_usd else "spent"
        summary += f" It has {drawn} {dollars(counts.spend_usd)} of its budget of {dollars(run.config['budget_usd'])}."
        remedies.insert(0, f"raise `budget_usd` above {dollars(counts.spend_usd)} in its run file")
    summary += f" Attempts with no result: {counts.no_result:,} of the {counts.total_cells:,} planned."
    way_on = _way_on(run, kind, launch, remedies)
    return RunState(kind, False, True, label, summary, *way_on, last_active_at, out_of_money)


def run_states(store: Store) -> list[tuple[Run, CellCounts, RunState]]:
    """Every run, the most recently active first."""
    tallies = [(run, tally(store, run.name)) for run in store.runs()]
    found = [(run, counts, run_state(store, run, counts)) for run, counts in tallies]
    return sorted(found, key=lambda each: each[2].last_active_at, reverse=True)


def _was_killed(store: Store, run: Run, launch: _Launch) -> bool:
    sql = "SELECT 1 FROM cells WHERE run_name = ? AND status = ? LIMIT 1"
    return launch.ending is None or bool(store.connection.execute(sql, [run.name, Status.RUNNING]).fetchone())


def _why_stopped(counts: CellCounts, launch: _Launch, obstacles: list[StopReason], out_of_money: bool) -> RunStatus:
    if launch.ending in (LaunchEnding.INTERRUPTED, LaunchEnding.ERROR):
        return RunStatus(launch.ending)
    if launch.pilot and launch.ending == LaunchEnding.COMPLETE:
        return RunStatus.PILOT_DONE
    if out_of_money:
        return RunStatus.BUDGET_SPENT
    if obstacles:
        return RunStatus(obstacles[0])
    return RunStatus.STOPPED if counts.unfinished else RunStatus.INCOMPLETE


def _obstacles(store: Store, run: Run) -> list[StopReason]:
    """Only those met since the run was last resumed, as an earlier one may have been put right."""
    sql = (
        f"SELECT DISTINCT stop_reason FROM cells INDEXED BY cells_by_status WHERE {_WITHOUT_RESULT} AND timestamp >= ?"
    )
    found = {reason for (reason,) in store.connection.execute(sql, [run.name, run.updated_at])}
    return [reason for reason in _REMEDIES if reason in found]


def _budget_is_in_the_way(store: Store, run: Run, counts: CellCounts) -> bool:
    """A cell runs without a budget if its model, its reviewer and the judge are all on subscriptions."""
    budget = run.config.get("budget_usd")
    if budget is None or counts.spend_usd < budget - _ROUNDING_USD:
        return False
    free = {model["name"] for model in run.config["models"] if model.get("cost_mode") == CostMode.SUBSCRIPTION}
    has_judge = store.connection.execute("SELECT 1 FROM meanings WHERE run_name = ? AND kind = 'judge'", [run.name])
    if not free or (has_judge.fetchone() and (run.config.get("judge") or {}).get("cost_mode") != CostMode.SUBSCRIPTION):
        return True
    sql = f"SELECT DISTINCT model, coalesce(reviewer, model) FROM cells WHERE {_WITHOUT_RESULT}"
    return not all(free.issuperset(models) for models in store.connection.execute(sql, [run.name]))


def _way_on(run: Run, kind: RunStatus, launch: _Launch, remedies: list[str]) -> tuple[str, str]:
    if launch.command == "":
        return "A run of the `loop` command cannot be resumed. Run the loop again.", ""
    goal = _GOALS.get(kind, "To resume it")
    first = f"{', '.join(remedies)}, then " if remedies else ""
    if launch.command is None:
        # The run may have been renamed or imported since. Its file would then start a new run, and pay for it again.
        keys = f"`name: {run.name}` and this database as `results_db`"
        advice, command = f"{goal}, {first}run the file that it was started from, with {keys}:", ANY_RUN_FILE
    else:
        advice, command = f"{goal}, {first}run this in the folder where it was started:", launch.command
    return advice, f"{command} --pilot" if launch.pilot and kind is not RunStatus.PILOT_DONE else command


def _last_active_at(store: Store, run: Run, counts: CellCounts, launch: _Launch) -> str:
    (seconds,) = store.connection.execute(_LAST_CALL, [run.name]).fetchone()
    last_call = seconds and datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
    return max(filter(None, (run.updated_at, counts.last_result_at, launch.ended_at, last_call)))
