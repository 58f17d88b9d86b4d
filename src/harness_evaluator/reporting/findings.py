"""The tables and sentences about findings, for the terminal and the pages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness_evaluator.records import WORK_PHASE, CellFindings, Finding, FindingKind, Row
from harness_evaluator.reporting import layouts
from harness_evaluator.reporting.tables import Column, Note, Table, Value
from harness_evaluator.stats.finding_rates import ArmFindings, FindingGap, TrackFindings
from harness_evaluator.stats.mismatches import footnotes
from harness_evaluator.stats.samples import BoardKey
from harness_evaluator.wording import (
    UNKNOWN,
    count,
    number,
    one_line,
    percent,
    probability,
    signed_points,
    some,
)

ABOUT = (
    "How the work was done, read from its calls and its diff. A rate is over the results that could be judged, and "
    "every task weighs the same. No finding changes a pass."
)
ABOUT_PAIRS = (
    "The first's rate less the second's, in points, on shared tasks. Bold gaps hold after correcting for multiple "
    "comparisons."
)
MOST_TOOLS = 5
"""For each arm. A model can make up any number of names."""
MAX_TOOL_NAME = 60
MOST_CELLS_NAMED = 5

ByCell = Mapping[str, CellFindings | None]


def nothing_found(tracks: Sequence[TrackFindings]) -> str | None:
    """The one line that stands for the section, if no result has a finding."""
    if any(track.kinds for track in tracks):
        return None
    arms = [arm for track in tracks for arm in track.arms]
    if not arms:
        return "There are no results yet."
    unknown = _never_judged(arms)
    if len(unknown) == len(FindingKind):
        return "No result has the calls or the diff that findings are read from."
    line = f"No findings in {count(sum(arm.results for arm in arms), 'result')}."
    return f"{line} {_listing('Could not be judged', unknown)}" if unknown else line


def title(track: TrackFindings) -> str:
    models = {BoardKey.of(track.track, each.arm).models for each in track.arms}
    model = f"{models.pop()} · " if len(models) == 1 else ""
    return f"{model}{track.track}{' (scripted)' if track.scripted and 'scripted' not in model else ''}"


def verdict(track: TrackFindings) -> list[str]:
    if not track.kinds:
        return [nothing_found([track]) or ""]
    return list(track.verdict) or (["No gap between two options is clear."] if track.comparisons else [])


def left_out(track: TrackFindings) -> list[str]:
    """Sentences on the kinds that have no row."""
    unknown = _never_judged(track.arms)
    absent = [kind for kind in FindingKind if kind not in (*track.kinds, *unknown)]
    groups = {"Never found": absent, "Could not be judged": unknown}
    return [_listing(opening, kinds) for opening, kinds in groups.items() if kinds]


def _never_judged(arms: Sequence[ArmFindings]) -> list[FindingKind]:
    return [kind for kind in FindingKind if not any(arm.rates[kind] for arm in arms)]


def _listing(opening: str, kinds: Sequence[FindingKind]) -> str:
    return f"{opening}: {'; '.join(kind.label.lower() for kind in kinds)}."


def rates(track: TrackFindings) -> Table:
    """A row for each kind that was found, and a column for each arm."""
    names = Column("Finding", [kind.label for kind in track.kinds], kind="prose")
    return Table([names, *(_rates_of(arm, track) for arm in track.arms)], footnotes(track.arms))


def _rates_of(each: ArmFindings, track: TrackFindings) -> Column:
    filters = {"track": track.track} | layouts.arm_filters(each.arm, any(other.arm.reviewer for other in track.arms))
    values, counts, spans = [], [], []
    for kind in track.kinds:
        rate = each.rates[kind]
        link = filters | {"finding": kind.value} if rate and rate.found else None
        values.append(Value(percent(rate.rate.value if rate else None), filters=link))
        counts.append(f"{rate.found:,}/{rate.judged:,}" if rate else UNKNOWN)
        spans.append(layouts.interval(rate.rate if rate else None, percent))
    notes = [Note("Results", counts), Note(layouts.INTERVAL, spans, f"{layouts.INTERVAL} {{}}", tooltip=True)]
    return Column(each.label, values, notes, harness=each.arm.harness)


def pairs(track: TrackFindings) -> Table | None:
    """A row for each pair of arms, and a column for each kind. Clear gaps are strong."""
    labels = {each.arm: each.label for each in track.arms}
    gaps = {(gap.a, gap.b, gap.kind): gap for gap in track.comparisons}
    compared = list(dict.fromkeys((gap.a, gap.b) for gap in track.comparisons))
    names = Column("Pair", [f"{labels[a]} vs {labels[b]}" for a, b in compared], kind="prose")
    columns = [_gaps(kind, [gaps.get((a, b, kind)) for a, b in compared]) for kind in track.kinds]
    return Table([names, *columns]) if compared else None


def _gaps(kind: FindingKind, gaps: Sequence[FindingGap | None]) -> Column:
    values = [Value(signed_points(gap.difference), gap.significant) if gap else UNKNOWN for gap in gaps]
    spans = [f"{signed_points(gap.ci_low)} to {signed_points(gap.ci_high)}" if gap else "" for gap in gaps]
    p_values = [probability(gap.p_value if gap else None) for gap in gaps]
    return Column(kind.label, values, [Note(layouts.INTERVAL, spans), Note("p", p_values, "p {}", tooltip=True)])


def failed_tools(track: TrackFindings) -> Table | None:
    shown = [(each, tally) for each in track.arms for tally in each.failed_tools[:MOST_TOOLS]]
    columns = [
        Column("Option", [Value(each.label, harness=each.arm.harness) for each, _ in shown], kind="text"),
        Column("Tool", [one_line(tally.tool, MAX_TOOL_NAME) for _, tally in shown], kind="text"),
        Column("Calls", [number(tally.calls) for _, tally in shown]),
        Column("Failed", [number(tally.failures) for _, tally in shown]),
        Column("Share", [percent(tally.failures / tally.calls) for _, tally in shown]),
    ]
    more = [
        f"{each.label} has {count(len(each.failed_tools) - MOST_TOOLS, 'more tool')} that failed, which JSON lists."
        for each in track.arms
        if len(each.failed_tools) > MOST_TOOLS
    ]
    return Table(columns, more) if shown else None


def examples(cell_ids: Mapping[FindingKind, Sequence[str]]) -> Table:
    """For a page that has no list of cells."""
    return Table(
        [
            Column("Finding", [kind.label for kind in cell_ids], kind="prose"),
            Column("Kind", list(cell_ids), kind="text"),
            Column("Cells", [some(ids, MOST_CELLS_NAMED) for ids in cell_ids.values()], kind="prose"),
        ]
    )


def cells(rows: Sequence[Row], titles: Mapping[str, str], found: ByCell, only: FindingKind | None = None) -> Table:
    """The list of cells, with each one's findings. With `only`, the last column is the evidence for that kind."""
    *columns, why = layouts.cells(rows, titles).columns
    findings = [found.get(row.cell_id) or CellFindings() for row in rows]
    if only:
        evidence = [_evidence(row, each, only) for row, each in zip(rows, findings, strict=True)]
        return Table([*columns, Column(only.label, evidence, kind="prose")])
    labels = Note("Findings", [" · ".join(kind.label for kind in each.kinds) for each in findings])
    details = Note("Evidence", ["\n".join(map(described, each.found)) for each in findings], tooltip=True)
    return Table([*columns, replace(why, notes=[labels, details])])


def _evidence(row: Row, findings: CellFindings, kind: FindingKind) -> Value:
    first, *rest = (finding for finding in findings.found if finding.kind is kind)
    text = described(first) + (f" (and {len(rest):,} more)" if rest else "")
    return Value(text, cell_id=row.cell_id, anchor=anchor(first))


def described(finding: Finding) -> str:
    return f"{place(finding)}: {finding.detail}"


def place(finding: Finding) -> str:
    """Where it shows, as in "Turn 4 of review, bash"."""
    if not finding.call_id:
        return "The diff"
    where = f"Turn {finding.turn}" if finding.turn else "A side call"
    phase = f" of {finding.phase}" if finding.phase not in (None, WORK_PHASE) else ""
    return f"{where}{phase}, {one_line(finding.tool, MAX_TOOL_NAME)}" if finding.tool else f"{where}{phase}"


def anchor(finding: Finding) -> str:
    """The id of what shows it on the cell's page."""
    return f"turn-{finding.call_id}" if finding.call_id else "diff"


def remarks(findings: CellFindings) -> list[str]:
    """What a cell's list of findings does not say."""
    if not findings.judged and not findings.found:
        return ["This attempt lacks the calls or the diff that findings are read from."]
    unknown = [_listing("Could not be judged", findings.unknown)] if findings.unknown else []
    return unknown if findings.found else ["No findings.", *unknown]
