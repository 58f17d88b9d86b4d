"""Everything that the agent is told."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from harness_evaluator.evaluator.judge_loop.contract import Contract, ContractCheck
from harness_evaluator.evaluator.judge_loop.environment import BundleEnvironment
from harness_evaluator.evaluator.judge_loop.judge import Judgement
from harness_evaluator.wording import count

MAX_FILES_LISTED = 80
MAX_CASES_LISTED = 30
MAX_ISSUES_LISTED = 20

TOOL = "finalize_submission"
TOOL_DESCRIPTION = (
    "Submit the files in outputs/ to the judge. They are first checked against the public output contract; "
    "a failed check costs nothing and can be mended. Once a submission is accepted, end your turn."
)
ACCEPTED = "Submission accepted. End your turn now. If the judge does not pass it, the next message will say why."
RECOVERY = (
    f"Your turn ended with no accepted submission, so nothing has been judged. Finish the files in outputs/ and "
    f"call {TOOL} now. This is the only reminder: the run fails if this turn also ends without one."
)
_FEEDBACK = re.compile(r"Judge feedback for round (\d{1,9}) of \d+:")
_RULES = """\
Solve the task below. A hidden judge grades what you submit, in up to {rounds}. You have {seconds} seconds in all.

# Rules

- You are in the run folder. `public/` is read-only. Keep code and notes in `workspace/`, logs in `logs/agent/`, \
and the files to be judged in `outputs/`, as regular files.
- Run Python as `public/{python}`. It has the packages that the task needs: install nothing, and do not repair it.
- Keep your plan in `workspace/plan.md`, and each round's in `workspace/plans/round_NN.md`. This is round 01.
- To submit, call the `{tool}` tool, or run the command `{tool} --summary TEXT [FILE...]`. Saying that you are \
done submits nothing.
- A submission that breaks the output contract is refused, and costs no round. Once one is accepted, end your turn.
"""


def first_prompt(environment: BundleEnvironment, rounds: int, seconds: int) -> str:
    contract = Contract.of(environment)
    rules = _RULES.format(rounds=count(rounds, "round"), seconds=seconds, python=environment.runtime.python, tool=TOOL)
    sections = {
        "Public files": _files(environment),
        "Output contract": _output_contract(environment, contract),
        "Visible cases": _cases(environment, contract),
        f"The task (public/{environment.bundle.readme})": [environment.task.task_prompt.strip()],
    }
    return "\n".join([rules, *(f"# {title}\n\n" + "\n".join(lines) + "\n" for title, lines in sections.items())])


def _files(environment: BundleEnvironment) -> Iterator[str]:
    files = environment.contents.files
    names = sorted(files, key=lambda name: (name.count("/"), name))
    yield from (f"- public/{name} ({files[name].stat().st_size:,} bytes)" for name in sorted(names[:MAX_FILES_LISTED]))
    rest = Counter("".join(name.partition("/")[:2]) if "/" in name else "" for name in names[MAX_FILES_LISTED:])
    yield from (f"- and {more:,} more under public/{top}" for top, more in rest.most_common(MAX_CASES_LISTED))


def _output_contract(environment: BundleEnvironment, contract: Contract) -> Iterator[str]:
    schema, source = contract.schema, environment.bundle.manifest.entrypoints.output_schema
    if contract.cases:
        yield "- Write one file for each visible case, at the path that is given below."
    else:
        yield "- Write the files that the task asks for into `outputs/`, and name them when you submit."
    if schema.format:
        yield f"- Format: {schema.format}"
    for array in schema.arrays:
        facts = ["required" if array.required else "optional"]
        facts += [f"shape {json.dumps(array.shape)}"] * (array.shape is not None)
        facts += [f"dtype {' or '.join(array.dtype)}"] * bool(array.dtype)
        yield f"- Array `{array.key}`: {', '.join(facts)}"
    if any(array.required for array in schema.arrays):
        yield "- Each file that you submit is read as npz, with no pickles."
        yield from ["- Every value must be finite."] * schema.validation.finite_only
        yield from ["- A dtype that casts safely to the one named is accepted."] * schema.validation.allow_cast
    if source in environment.contents.files:
        yield f"- The whole schema is in public/{source}."


def _cases(environment: BundleEnvironment, contract: Contract) -> Iterator[str]:
    for case in contract.cases[:MAX_CASES_LISTED]:
        places = {"input": case.input_dir, "parameters": case.params}
        facts = [f"{name} public/visible_data/{at}" for name, at in places.items() if isinstance(at, str)]
        yield f"- {case.id}: {', '.join([*facts, f'output {case.expected_output}'])}"
    if (more := len(contract.cases) - MAX_CASES_LISTED) > 0:
        yield f"- and {more:,} more, in public/{environment.bundle.manifest.entrypoints.cases}"
    if not contract.cases:
        yield "None are listed."


def refusal(validation: ContractCheck) -> str:
    lines = [f"- {issue.code}: {issue.message}" for issue in validation.issues]
    return "\n".join(["Submission refused. No round was used. Mend these, and submit again:", *_some(lines)])


def _some(lines: Sequence[str]) -> Iterator[str]:
    yield from islice(lines, MAX_ISSUES_LISTED)
    if len(lines) > MAX_ISSUES_LISTED:
        yield f"- and {len(lines) - MAX_ISSUES_LISTED:,} more"


def judgement_lines(judgement: Judgement) -> list[str]:
    feedback = judgement.feedback
    facts = {
        "status": judgement.status,
        "reward": str(judgement.reward),
        "format": feedback.format,
        "reasons": "; ".join(feedback.reasons),
        "failed metrics": ", ".join(feedback.failed_metrics),
        "passed metrics": ", ".join(feedback.passed_metrics),
        "message": feedback.message,
    }
    return [f"{name}: {text}" for name, text in facts.items() if text]


def next_round(judgement: Judgement, number: int, rounds: int) -> str:
    """`number` is the round that was judged."""
    ask = (
        f"Revise your work, note the plan in workspace/plans/round_{number + 1:02}.md, and call {TOOL} again. "
        f"Rounds left: {rounds - number}."
    )
    return "\n".join([f"Judge feedback for round {number} of {rounds}:", *judgement_lines(judgement), "", ask])


def judged_round(text: str) -> int | None:
    """The latest round whose feedback, as `next_round` words it, is in the text."""
    return max(map(int, _FEEDBACK.findall(text)), default=None)
