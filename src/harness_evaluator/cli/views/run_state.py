"""Saying on the terminal that a run is under way, or why it stopped."""

from dataclasses import replace

from harness_evaluator.cli import output
from harness_evaluator.installation import PROGRAM
from harness_evaluator.store.run_state import RunState


def print_run_state(state: RunState, *, stderr: bool = False) -> None:
    """A run that has finished needs no word."""
    if state.stopped or state.active:
        command = state.command.replace(PROGRAM, output.command(), 1)  # It may not be on the PATH.
        output.say(replace(state, command=command), "yellow" if state.stopped else "", stderr=stderr)
