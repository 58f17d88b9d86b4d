"""Following a run or a batch of judge loops from a terminal or a log, and saying how it ended."""

import logging
import shlex
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import typer
from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from harness_evaluator.cli import output
from harness_evaluator.cli.stopping import until_stopped
from harness_evaluator.cli.views.run_state import print_run_state
from harness_evaluator.config import RunConfig
from harness_evaluator.errors import InputError, StoreError
from harness_evaluator.installation import PROGRAM
from harness_evaluator.orchestrator import Observer, Plan, Summary, execute
from harness_evaluator.orchestrator.arm_checks import ArmCheckError
from harness_evaluator.orchestrator.loops import Ending, run_loops
from harness_evaluator.records import Arm, Cell, ExitClass, Row, Status, StopReason
from harness_evaluator.reporting.cells import ran_instead
from harness_evaluator.reporting.suspects import suspect_tasks
from harness_evaluator.reporting.text import plain
from harness_evaluator.store import Store
from harness_evaluator.store.run_state import run_state
from harness_evaluator.wording import at_least, count, dollars, duration, footnote, time_lost

WHAT_A_CELL_IS = "A cell is one try at one task, by one harness and model."
MAX_RUNNING_SHOWN = 8
MAX_REASONS_SHOWN = 5
CELL_STYLES: dict[str | None, str] = {ExitClass.PASS: "green", ExitClass.FAIL: "red"}
LOOP_STYLES = {"success": "green", "failed": "red"}


class ProgressPrinter(Observer):
    """A line for each cell that ends. On a terminal, the cells in progress stay below those lines."""

    def __init__(self, *, cells: bool = True, live: bool = True, to_stderr: bool = False) -> None:
        self.console, self._cells = output.console(stderr=to_stderr), cells
        self._running: dict[str, float] = {}
        self._mismatched: set[Arm] = set()
        self._before = self._ended = self._total = 0
        self._spend, self._spend_partial, self._start = 0.0, False, time.monotonic()
        self._held, self._all_cells = 0.0, 0
        live = live and self.console.is_terminal
        self._live = Live(console=self.console, get_renderable=self._status, transient=True) if live else None

    def began(self, summary: Summary) -> None:
        self._before, self._spend, self._start = summary.results, summary.spend_usd, time.monotonic()
        self._spend_partial, self._held = summary.spend_partial, summary.held_usd
        self._total = summary.results + summary.killed + summary.unfinished
        self._all_cells = self._total + summary.not_needed
        resumed = f" Resuming: {self._before:,} already done." if self._before else ""
        cells = count(self._total - self._before, "cell")
        output.say(f"{cells} to run. {WHAT_A_CELL_IS}{resumed}", stderr=self.console.stderr)
        if self._live:
            self._live.start()

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def note(self, text: str) -> None:
        output.say(text, "dim", stderr=self.console.stderr)

    def warn(self, text: str) -> None:
        output.warn(text)

    def spent(self, usd: float) -> None:
        self._spend = usd

    def held(self, usd: float) -> None:
        self._held = usd

    def spared(self, cells: int) -> None:
        self._total = self._all_cells - cells

    def cell_began(self, cell: Cell) -> None:
        self._running[cell.id] = time.monotonic()

    def cell_postponed(self, cell: Cell) -> None:
        self._running.pop(cell.id, None)

    def cell_ended(self, row: Row) -> None:
        self._running.pop(row.cell_id, None)
        self._ended += 1
        self._spend_partial |= bool(row.num_api_calls) and row.total_cost is None
        if row.mismatch and row.arm not in self._mismatched:
            self._mismatched.add(row.arm)
            self.warn(footnote(row.arm, row.mismatch))
        if not self._cells:
            return
        facts = [] if row.exit_class == ExitClass.PASS else [row.error_class] if row.success is not None else []
        facts += [row.stop_reason] if row.stop_reason != StopReason.FINISHED else []
        facts += [dollars(row.total_cost), duration(row.latency_ms / 1000)] if row.latency_ms is not None else []
        facts += [lost] if (lost := time_lost(row.lost_ms)) else []
        facts += [ran_instead(row)] if row.mismatch else []
        line = Text(f"[{self._before + self._ended:>{len(str(self._total))}}/{self._total}] ", "dim")
        line = Text.assemble(line, (row.exit_class or "unfinished", CELL_STYLES.get(row.exit_class, "yellow")))
        line.append(plain(f"  {row.cell_id}  {', '.join(map(str, facts))}"))
        self.console.print(line if self._live else line.append(f"  ({self._totals()})"), soft_wrap=True)

    def _totals(self) -> str:
        left = self._total - self._before - self._ended
        spent = f"{at_least(dollars(max(self._spend - self._held, 0.0)), self._spend_partial)} spent"
        spent += f", {dollars(self._held)} held" if self._held else ""
        if not (self._ended and left):
            return spent
        per_cell = (time.monotonic() - self._start) / self._ended
        return f"{spent}, about {duration(per_cell * left)} left"

    def _status(self) -> RenderableType:
        done, now, bar = self._before + self._ended, time.monotonic(), Table.grid(padding=(0, 1))
        bar.add_row(ProgressBar(self._total, done, width=24), f"{done:,}/{self._total:,}", self._totals())
        running = list(self._running.items())[:MAX_RUNNING_SHOWN]
        return Group(bar, *(Text(f"  {duration(now - since):>6}  {plain(name)}", "dim") for name, since in running))


def show_logs(verbosity: int) -> None:
    """1 for what the package does, 2 for its tracebacks too."""
    logger = logging.getLogger("harness_evaluator")
    logger.setLevel((logging.WARNING, logging.INFO, logging.DEBUG)[min(verbosity, 2)])
    logger.addHandler(_Log())


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        output.warn(self.format(record), record.levelname.lower(), "dim")


def follow(
    plan: Plan,
    observer: ProgressPrinter,
    again: str,
    redo: Sequence[str] = (),
    *,
    pilot: bool = False,
    check_arms: bool = True,
) -> Summary:
    """Execute the plan. `again` is the command that resumes it."""
    for arm, reason in plan.skipped_arms():
        observer.note(f"Skipping {arm}: {reason}.")
    # Reports are passed around, so the stored command leaves out where the program is installed.
    whole_run = shlex.join((PROGRAM, *shlex.split(again)[1:])).removesuffix(" --pilot")
    try:
        work = execute(plan, observer, redo, pilot=pilot, check_arms=check_arms, command=whole_run)
        return until_stopped(work, observer.note)
    except KeyboardInterrupt:
        observer.close()
        _print_decisions_so_far(plan.config, observer)
        output.warn(f"Results so far are saved. To resume:  {again}", "interrupted")
        raise typer.Exit(130) from None
    except ArmCheckError as error:
        remedy = f"Fix them, or run all the same:  {again} --no-doctor"
        raise InputError(f"{error}\nNothing was spent. {remedy}") from None
    except StoreError as error:
        raise StoreError(f"{error}\nResults so far are saved. To resume:  {again}") from error
    finally:
        observer.close()


def _print_decisions_so_far(config: RunConfig, observer: ProgressPrinter) -> None:
    from harness_evaluator.cli.views.decision import print_decisions
    from harness_evaluator.stats.decision import stored_decisions

    with suppress(InputError), Store.read(config.results_db) as store:  # The run may not have been stored yet.
        decided = stored_decisions(store, store.run(config.name), store.rows(config.name))
        so_far = [each for each in decided if each.choice]
        if observer.console.stderr:  # Standard output is for JSON.
            for decision in so_far:
                observer.note(" ".join((decision.headline, *decision.reasons, *decision.caveats)))
        elif so_far:
            output.say()
            print_decisions(so_far)


def print_ending(plan: Plan, summary: Summary, again: str) -> None:
    # These load numpy, so they wait until the run has ended.
    from harness_evaluator.cli.views.decision import print_decisions
    from harness_evaluator.cli.views.results import (
        print_leaderboards,
        print_main_gaps,
        print_not_as_shipped,
        print_suspects,
    )
    from harness_evaluator.reporting.setups import read_setups
    from harness_evaluator.stats.decision import stored_decisions
    from harness_evaluator.stats.harness_anatomy import run_anatomy

    config = plan.config
    with Store.read(config.results_db) as store:
        store.analyses.on_progress = output.note
        rows, state = store.rows(config.name), run_state(store, store.run(config.name))
        decided, suspects = stored_decisions(store, store.run(config.name), rows), suspect_tasks(store, rows)
        setups, anatomy = read_setups(store, config.name, rows), run_anatomy(store, config.name, rows, decided)
    output.say()
    print_decisions(decided)
    print_leaderboards(rows)
    print_main_gaps(anatomy, decided)
    print_not_as_shipped(setups)
    print_suspects(suspects)
    counts = {"with a result": summary.results, "killed": summary.killed, "unfinished": summary.unfinished}
    parts = [f"{number:,} {state}" for state, number in (counts | {"not needed": summary.not_needed}).items() if number]
    cap = "" if config.budget_usd is None else f" of {dollars(config.budget_usd)}"
    pretend = ", on paper only" if {row.scripted for row in rows if row.attempts} == {True} else ""
    spent = at_least(dollars(summary.spend_usd - summary.held_usd), summary.spend_partial)
    output.say(f"\nCells: {', '.join(parts)}. Spent {spent}{cap}{pretend}.")
    if summary.held_usd:
        output.say(f"  Another {dollars(summary.held_usd)} is held for calls that broke off, and may have been billed.")
    if redone := sum(bool(row.redone) for row in rows):
        output.say(f"  Redone with --redo: {count(redone, 'cell')}.")
    if summary.spend_partial:
        output.say("  Some calls have no known cost. A model with no list price needs a `price`.", "yellow")
    stops = Counter(
        (row.stop_reason, row.error_message) for row in rows if row.status in (Status.FAILED, Status.PENDING)
    )
    for (reason, message), cells in stops.most_common(MAX_REASONS_SHOWN):
        if reason and message:
            output.say(f"  {count(cells, 'cell')}, {reason}: {message[-1000:]}", "yellow")
    if state.needs_budget:
        drawn = "spent or held" if summary.held_usd else "spent"
        output.say(f"The budget is {drawn}. To go on, raise budget_usd in {plan.source}, then:  {again}")
    elif not summary.complete:
        output.say(f"To try the cells with no result again:  {again}")
    if summary.results:
        output.say(f"Next, write the report:  {output.command('report', config.name, db=config.results_db)}")


def print_json_ending(plan: Plan, summary: Summary) -> None:
    """The counts do not say why a run stopped, so that goes to standard error."""
    output.print_json(summary)
    with Store.read(plan.config.results_db) as store:
        print_run_state(run_state(store, store.run(plan.config.name)), stderr=True)


def follow_loops(configs: list[RunConfig], runs_dir: Path, parallel: int) -> list[Ending]:
    try:
        return until_stopped(run_loops(configs, runs_dir, parallel, lambda task, text: output.note(f"{task}: {text}")))
    except KeyboardInterrupt:
        output.warn(f"What was done so far is in {runs_dir}.", "interrupted")
        raise typer.Exit(130) from None


def print_endings(endings: list[Ending], db: Path) -> None:
    for ending in endings:
        summary, metadata = ending.summary, ending.summary.get("run_metadata", {})
        facts = [summary["status"], count(summary["rounds"], "round")]
        facts += [dollars(ending.cost_usd)] * (ending.cost_usd is not None) + ["scripted"] * metadata.get("scripted", 0)
        output.say(f"\n{ending.task_id}: {', '.join(facts)}", LOOP_STYLES.get(summary["status"], "yellow"))
        if summary["message"]:
            output.say(f"  {summary['message']}")
        if mismatch := summary.get("mismatch"):
            output.say(f"  {footnote('It', mismatch)}", "yellow")
        for sentence in summary.get("differences", ()):
            output.say(f"  Not as shipped: {sentence}", "dim")
        for name, reason in metadata.get("ignored", {}).items():
            output.say(f"  Ignored --{name.replace('_', '-')}: {reason}.", "dim")
        output.say(f"  Run folder: {ending.folder}")
        if ending.cost_usd:
            output.say(f"  Its calls:  {output.command('show', ending.folder.name, metadata['cell_id'], db=db)}")
