"""How a judge scored the anchors."""

from harness_evaluator.cli.output import print_table, say, warn
from harness_evaluator.evaluator.open_ended.calibration import DRIFT_LIMIT, AnchorResult, Calibration

FAR_OFF = 0.3
"""One such anchor gets a warning, as a mean can hide it."""


def print_anchors(found: Calibration, shifts: dict[str, float] | None) -> None:
    def row(result: AnchorResult) -> list[object]:
        figures = (result.expected_success, result.actual_success, result.success_error)
        moved = [] if shifts is None else [f"{shifts[result.name]:+.2f}" if result.name in shifts else None]
        worst, points = max(result.score_errors.items(), key=lambda error: error[1], default=("", 0))
        furthest = f"{worst}, by {points:g}" if points else ""
        return [result.name, *(None if share is None else f"{share:.2f}" for share in figures), *moved, furthest]

    columns = ["Anchor", ">Expected", ">Judged", ">Error", *([] if shifts is None else [">Moved"]), "Furthest off"]
    title = f"{found.judge_model}{' (scripted)' * found.scripted}, prompt {found.judge_version}"
    print_table(columns, map(row, found.results), title)
    for problem in dict.fromkeys(result.judge_error for result in found.results if result.judge_error):
        names = ", ".join(result.name for result in found.results if result.judge_error == problem)
        warn(f"{names}: {problem}")
    far = [result.name for result in found.results if (result.success_error or 0) > FAR_OFF]
    if far and not found.drift_detected:
        warn(f"The judge is off by more than {FAR_OFF} on: {', '.join(far)}. --json gives its reasons.")


def print_summary(found: Calibration, earlier: Calibration | None) -> None:
    if found.mean_absolute_error is not None:
        say(f"Mean absolute error: {found.mean_absolute_error:.3f} (the limit is {DRIFT_LIMIT})")
    if earlier and (shifts := [abs(shift) for shift in found.shifts_since(earlier).values()]):
        mean = sum(shifts) / len(shifts)
        say(f"Against the saved results of {earlier.judge_model}: {len(shifts)} anchors moved by {mean:.3f} on average")
    elif earlier:
        say("Against the saved results: no anchor was scored from the same prompt in both")
    price = "unknown" if found.cost_usd is None else f"${found.cost_usd:.4f} at list price"
    say(f"Cost: {price}{' (scripted: nothing was spent)' * found.scripted}")
    if found.drift_detected:
        say("Drift detected: do not rely on this judge.", "bold red")
    elif not found.reliable:
        say(f"Not calibrated: {found.num_judge_errors} of {found.num_anchors} anchors got no score.", "bold red")
    else:
        say("The judge is reliable on these anchors.", "bold green")
