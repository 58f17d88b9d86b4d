"""A cell as a trajectory in the Agent Trajectory Interchange Format, built from the gateway's calls.

The format has no null: what is unknown is left out.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from harness_evaluator.config.files import replacing
from harness_evaluator.records import JUDGE_PHASE, Call, Row
from harness_evaluator.reporting.text import to_json
from harness_evaluator.reporting.transcript import LabelledTurn, Speaker, labelled_turns, missing_calls, whole_text
from harness_evaluator.stats.anatomy import PhaseConversation, read_cell
from harness_evaluator.store import Store
from harness_evaluator.store.totals import cost_of, is_partial, usage_of
from harness_evaluator.wire import Message, Thread, Tool, ToolCall, Usage
from harness_evaluator.wire.fields import Json, given

VERSION = "ATIF-v1.8"
WITH_SIDE_CALLS = "The totals include the embedded trajectories, which hold the calls outside the main thread."
AUTHORS = {Speaker.AS_THE_MODEL: "harness", Speaker.JUDGE: "judge"}
"""For the messages whose `source` would mislead on its own."""


def write_trajectories(store: Store, rows: Sequence[Row], folder: Path) -> Iterator[Path]:
    """One file for each of these cells that has a conversation."""
    for row in rows:
        if found := trajectory(store, row):
            path = folder / f"{row.cell_id}.json"
            with replacing(path) as draft:
                draft.write_text(to_json(found, indent=2) + "\n")
            yield path


def trajectory(store: Store, row: Row) -> Json | None:
    """The main thread of each phase in turn. Side calls are embedded trajectories, and count in the totals."""
    _, conversations = read_cell(store, row.run_name, row.cell_id)
    phases = [phase for phase in conversations if phase.name != JUDGE_PHASE]
    if not any(phase.calls for phase in phases):
        return None
    attempt = store.attempt(row.run_name, row.cell_id)
    session = f"{row.run_name}/{row.cell_id}"
    model = store.model_id(row.run_name, row.model)
    steps: list[Json] = []
    embedded: list[Json] = []
    for phase in phases:
        own = _steps(labelled_turns(phase.conversation.main, phase, row.track, attempt), phase.name)
        for thread in phase.conversation.side:
            name = f"{session}/{thread.purpose}-{len(embedded) + 1}"
            calls = [phase.calls[turn.call_id] for turn in thread.turns]
            side_steps = _steps(labelled_turns(thread, phase, row.track, attempt), phase.name)
            side = _document(row, model, name, side_steps, thread.tools, calls)
            embedded.append(side | {"extra": {"purpose": thread.purpose, "phase": phase.name}})
            _refer(own, thread, phase, name)
        steps += own
    tools = {(tool.namespace, tool.name): tool for phase in phases for tool in phase.conversation.main.tools}
    calls = [call for phase in phases for call in phase.every_call]
    notes = [WITH_SIDE_CALLS] * bool(embedded)
    notes += [sentence for phase in phases for sentence in missing_calls(phase, under_way=False)]
    outcome = ("task_id", "track", "repeat", "exit_class", "stop_reason", "success", "scripted")
    return _document(row, model, session, steps, list(tools.values()), calls) | given(
        session_id=session,
        notes=" ".join(notes) or None,
        subagent_trajectories=embedded or None,
        extra=given(**{name: getattr(row, name) for name in outcome}, mismatch=row.mismatch or None),
    )


def _document(row: Row, model: str, name: str, steps: list[Json], tools: Sequence[Tool], calls: Sequence[Call]) -> Json:
    usage = usage_of(calls)
    return {
        "schema_version": VERSION,
        "trajectory_id": name,
        "agent": given(
            name=row.harness,
            version=row.harness_version or "unknown",
            model_name=model,
            tool_definitions=[_definition(tool) for tool in tools] or None,
        ),
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, start=1)],
        "final_metrics": given(
            total_prompt_tokens=usage and usage.prompt_tokens,
            total_completion_tokens=usage and usage.output_tokens,
            total_cached_tokens=usage and usage.cache_read_tokens,
            total_cost_usd=cost_of(calls),
            total_steps=len(steps),
            extra=usage and _other_counts(usage, calls),
        ),
    }


def _steps(turns: Iterable[LabelledTurn], phase: str) -> list[Json]:
    steps: list[Json] = []
    for each in turns:
        for speaker, message in each.prompt:
            if message.role == "tool":
                _answer(steps, message)
                continue
            # Only what the model sent is the agent's, as a trajectory may be used for training.
            made_up = speaker is Speaker.AS_THE_MODEL
            extra = given(author=AUTHORS.get(speaker), role="assistant" if made_up else None) or None
            steps.append(given(source="system" if made_up else message.role, message=whole_text(message), extra=extra))
        steps.append(_agent_step(each, phase))
    return steps


def _answer(steps: list[Json], message: Message) -> None:
    """A tool's result arrives with the next request, and belongs to the step that called the tool."""
    result = given(content=message.text, extra={"is_error": True} if message.is_error else None)
    replies = (step for step in reversed(steps) if "tool_calls" in step or "role" in step.get("extra", ()))
    if "tool_calls" not in (step := next(replies, {})):
        steps.append({"source": "system", "message": "", "observation": {"results": [result]}})
        return
    answered = {earlier.get("source_call_id") for earlier in _results(step)}
    waiting = [made["tool_call_id"] for made in step["tool_calls"] if made["tool_call_id"] not in answered]
    # Gemini's calls may have no ids, and are then answered in order.
    source = message.tool_call_id if message.tool_call_id in waiting else next(iter(waiting), None)
    _results(step).append(given(source_call_id=source) | result)


def _agent_step(turn: LabelledTurn, phase: str) -> Json:
    call, usage = turn.call, turn.call.usage
    return _said(turn.turn.reply, call.id) | given(
        timestamp=datetime.fromtimestamp(call.started_at, UTC).isoformat(),
        model_name=call.model,
        reasoning_effort=call.effort,
        llm_call_count=1,
        metrics=usage
        and given(
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.output_tokens,
            cached_tokens=usage.cache_read_tokens,
            cost_usd=call.cost_usd,
            extra=_other_counts(usage, [call]),
        ),
        extra=given(call_id=call.id, phase=phase, round=turn.round, error=call.error),
    )


def _said(reply: Message, prefix: str) -> Json:
    calls = [_tool_call(made, f"{prefix}-{number}") for number, made in enumerate(reply.tool_calls)]
    return given(
        source="agent", message=reply.text, reasoning_content=reply.reasoning or None, tool_calls=calls or None
    )


def _tool_call(made: ToolCall, spare_id: str) -> Json:
    return {
        "tool_call_id": spare_id if made.id in ("", made.name) else made.id,
        "function_name": made.name,
        "arguments": made.arguments if isinstance(made.arguments, dict) else {"input": made.arguments},
    }


def _results(step: Json) -> list[Json]:
    results: list[Json] = step.setdefault("observation", {"results": []})["results"]
    return results


def _refer(steps: Sequence[Json], side: Thread, phase: PhaseConversation, name: str) -> None:
    """Refer to a side thread from the last step that began before it, or else from the first step."""
    began = phase.calls[side.turns[0].call_id].started_at
    own = [step for step in steps if step["source"] == "agent"]
    earlier = [step for step in own if phase.calls[step["extra"]["call_id"]].started_at <= began]
    for step in earlier[-1:] or own[:1]:
        _results(step).append({"subagent_trajectory_ref": [{"trajectory_id": name}]})


def _definition(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _other_counts(usage: Usage, calls: Sequence[Call]) -> Json:
    return given(
        cache_creation_input_tokens=usage.cache_write_tokens,
        reasoning_tokens=usage.reasoning_tokens,
        usage_partial=is_partial(calls) or None,
    )
