"""A run's filters, figures and wide tables, in Chromium."""

import csv
import json
import re
from collections import Counter
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from harness_evaluator.reporting.report import write_report
from harness_evaluator.store import Store
from tests.dashboard.test_clicking import follow, shown, stored
from tests.dashboard.test_looking import aside
from tests.reporting import wordy_runs
from tests.reporting.wordy_runs import LONG, OUTPUT, REVIEWERS
from tests.support import cli

SIGNS = """boxes => boxes.filter(box => box.checkVisibility()).map(box => ({
    name: box.ariaLabel,
    scrolls: box.scrollWidth > box.clientWidth,
    hint: getComputedStyle(box, '::before').visibility === 'visible',
    fades: getComputedStyle(box).maskImage !== 'none',
}))"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "results.db"
    for make in (wordy_runs.wordy, wordy_runs.extreme):
        aside(make, path)
    return path


@pytest.fixture(scope="module")
def site(serve, path):
    with serve(path) as url:
        yield url


@pytest.fixture(scope="module")
def reports(path):
    with Store.read(path) as store:
        return {run: write_report(store, run, path.parent, ["html", "md"]) for run in ("wordy", "extreme")}


def submit(page, **texts):
    for name, text in texts.items():
        page.locator(f"input[name={name}]").fill(text)
    follow(page, page.get_by_role("button", name="Filter"))


def tasks_shown(page):
    return {cell.split("__")[2] for cell in shown(page)}


def exported(page, kind):
    with page.expect_download() as download:
        page.get_by_role("link", name=f"Export {kind}").click()
    with download.value.path().open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file)) if kind == "CSV" else json.load(file)["results"]


def test_after_back_the_form_shows_the_filters_of_the_table_and_the_export(page):
    page.goto("/run/wordy?exit_class=fail")
    before, form = shown(page), page.get_by_role("form", name="Filters")
    fields = "form => Object.fromEntries([...new FormData(form)].filter(([, value]) => value))"
    form.get_by_label("Harness").select_option("pi")
    form.get_by_label("Outcome").select_option("pass")
    submit(page, task="task", min_success_pct="50")
    assert shown(page) != before
    page.go_back()
    assert form.evaluate(fields) == {"exit_class": "fail", "per_page": "50"}
    assert shown(page) == [row["cell_id"] for row in exported(page, "JSON")] == before

    # Playwright turns off the cache from which a browser shows a page just as it was left.
    form.get_by_label("Harness").select_option("pi")
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    assert form.evaluate(fields) == {"exit_class": "fail", "per_page": "50"}


def test_code_in_a_sentence_is_set_as_code(page, reports):
    for address in ("/run/wordy", reports["wordy"]["html"].as_uri()):
        page.goto(address)
        expect(page.locator(".verdict code").first).to_have_text("effort")
        assert not re.search("</?code>|`", page.locator("main").text_content())
    assert "Set `effort` on" in reports["wordy"]["md"].read_text()


def test_a_long_field_is_cut_for_spreadsheets_and_says_where_the_whole_is(page):
    page.goto("/run/wordy")
    cut = max((row["harness_stdout"] for row in exported(page, "CSV")), key=len)
    assert 30_000 < len(cut.encode("utf-16-le")) / 2 <= 32_767
    assert re.match(rf"\[Cut: .*{len(OUTPUT):,} characters.*JSON export.*\]\nfirst line", cut)
    assert cut.endswith("last line")
    assert OUTPUT in [row["harness_stdout"] for row in exported(page, "JSON")]


def test_each_square_of_a_grid_leads_to_the_cells_of_its_own_reviewer(page, path):
    rows = stored(path, "wordy")
    page.goto("/run/wordy/tasks")
    squares = page.locator(".grid tr", has_text="ÜBER").locator("td:last-child a")
    reviewers = []
    for address in squares.evaluate_all("links => links.map(a => a.href)"):
        page.goto(address)
        (cell,) = shown(page)
        assert rows[cell].task_id == "task-1"
        expect(page.locator(".board")).to_have_count(1)
        expect(page.get_by_role("combobox", name="Reviewer")).to_have_value(rows[cell].reviewer or "(none)")
        reviewers.append(rows[cell].reviewer)
    assert Counter(reviewers) == Counter((*REVIEWERS, None))


def test_a_report_filters_by_reviewer_and_by_having_none(page, reports):
    page.goto(reports["wordy"]["html"].as_uri())
    for reviewer, mentions in (("kind", 6), ("(none)", 0)):
        page.get_by_role("combobox", name="Reviewer").select_option(reviewer)
        expect(page.locator("#filter output")).to_have_text("6 of 18")
        expect(page.locator(".cells tbody tr:visible", has_text="reviewed by")).to_have_count(mentions)


def test_a_task_is_found_by_part_of_its_id_or_title(page):
    page.goto("/run/wordy?per_page=25")
    found = {"SK-1": {"task-1", "task-10"}, "über  Refunds": {"task-1"}, "%": {"task-1"}, "e_c": {"task-10"}}
    for text, tasks in found.items():
        submit(page, task=text)
        assert tasks_shown(page) == tasks, text
    assert {row["task_id"] for row in exported(page, "JSON")} == {"task-10"}
    assert page.request.get("/api/run/wordy?task_id=task-1").json()["total"] == 6
    assert page.request.get("/api/run/wordy?task=none").json()["total"] == 0


def test_success_is_filtered_as_it_is_shown(page):
    page.goto("/run/wordy?min_success=0.7")
    expect(page.get_by_label("Minimum success")).to_have_value("70")
    assert tasks_shown(page) == {"task-1", "task-2"}
    submit(page, min_success_pct="67")
    expect(page.locator(".cells tr", has_text="task-10").first).to_contain_text("67%")
    submit(page, min_success_pct="100")
    assert tasks_shown(page) == {"task-1"}


def test_filters_offer_plain_words_and_refuse_an_unknown_value(page):
    page.goto("/run/wordy?error_class=wrong_approach&stop_reason=time_limit&reconciliation=single_source")
    assert not [text for text in page.locator("form option").all_inner_texts() if "_" in text]
    for name in ("exit_class", "status", "track", "error_class", "stop_reason", "reconciliation", "finding"):
        for route in ("/api/run/wordy", "/run/wordy/export/csv"):
            assert page.request.get(f"{route}?{name}=passed").status == 422, name
    assert page.goto("/run/wordy?exit_class=passed").status == 422
    expect(page.locator("main")).to_contain_text("'pass', 'fail'")


def test_tokens_sort_both_ways(page, path):
    rows = stored(path, "wordy")
    page.goto("/run/wordy")
    for sign in (1, -1):
        follow(page, page.locator(".cells thead a", has_text="Tokens"))
        tokens = [sign * rows[cell].total_tokens for cell in shown(page)]
        assert len(set(tokens)) > 10 and all(a <= b for a, b in pairwise(tokens))


def test_a_large_report_lists_every_harness_on_the_same_tasks(page, tmp_path):
    aside(wordy_runs.large, tmp_path / "large.db")
    with Store.read(tmp_path / "large.db") as store:
        page.goto(write_report(store, "large", tmp_path, ["html"])["html"].as_uri())
    lines = "rows => rows.map(row => [row.cells[0].textContent, row.cells[1].textContent])"
    listed = Counter(map(tuple, page.locator(".cells tbody tr").evaluate_all(lines)))
    assert listed == {(f"t{task:03}", harness): 5 for task in range(40) for harness in "abcde"}
    expect(page.get_by_text("1,000 of 2,500 cells")).to_be_visible()


def test_extreme_figures_read_as_what_they_are(page, reports):
    page.goto("/run/extreme")
    texts = [page.locator("main").inner_html(), reports["extreme"]["md"].read_text()]
    for text in texts:
        assert re.findall(r"\b0\.0+[×s]|\d{3,}m\d\ds|(?:over|under|least) \\?(?:<|&lt;)", text) == []
        assert all(figure in text for figure in ("1h22m", "too wide to show", "worth under"))
    expect(page.locator(".cells")).to_contain_text("2h30m")


def test_exactly_the_boxes_that_scroll_sideways_say_so(page, browser, reports):
    def check(tab):
        tab.screenshot()  # A frame is drawn, in which the signs are worked out.
        signs = tab.locator(".scroll").evaluate_all(SIGNS)
        assert [box for box in signs if not box["scrolls"] == box["hint"] == box["fades"]] == []
        return {box["scrolls"] for box in signs}

    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/run/wordy")
    assert True in check(page)
    page.locator("#rows").evaluate("region => region.replaceWith(region.cloneNode(true))")
    check(page)
    page.set_viewport_size({"width": 1280, "height": 700})
    assert check(page) == {False}, "Long names wrap, and leave the figures in sight."

    with browser.new_context(java_script_enabled=False, viewport={"width": 360, "height": 700}) as context:
        tab = context.new_page()
        tab.goto(reports["wordy"]["html"].as_uri())
        assert True in check(tab)


def test_on_a_phone_a_long_name_leaves_room_for_the_first_figure(page):
    page.set_viewport_size({"width": 360, "height": 700})
    for tab, table in (("", ".board > .scroll"), ("", ".arms"), ("/tasks", ".grid"), ("/failures", ".failures")):
        page.goto(f"/run/wordy{tab}")
        expect(page.locator(table).first).to_contain_text(LONG)
        assert page.locator(f"{table} tbody td").first.bounding_box()["x"] < 250, table


def test_stats_says_what_is_not_as_shipped(path):
    said = " ".join(cli("stats", "wordy", "--db", path).stdout.split())
    assert f"Not as shipped, in {LONG} and pi: {wordy_runs.DIFFERENCE}" in said
