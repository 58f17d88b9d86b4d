"""Every link, filter, sort and export, in Chromium."""

import csv
import json
import re
from itertools import pairwise
from urllib.parse import urlsplit

from playwright.sync_api import expect

from harness_evaluator.records import FindingKind
from harness_evaluator.reporting.report import write_report
from harness_evaluator.store import Store
from tests.reporting.runs import SCRIPT

CELL = "birch__model-a__one__r0"
PAGES = (
    *("/", "/docs", "/run/none", "/run/patchy?per_page=4&page=2&model=model-a"),
    *(f"/run/patchy/{tab}" for tab in ("tasks?per_page=1", "anatomy", "failures", "reproduce")),
    *(f"/run/patchy/cell/{CELL}", f"/run/patchy/compare?a={CELL}&b=elm__model-a__one__r0"),
)
HEADINGS = {
    "Task": "task_id",
    "Harness": "harness",
    "Model": "model",
    "Repeat": "repeat",
    "Outcome": "exit_class",
    "Success": "success",
    "Cost": "total_cost",
    "Time": "latency_ms",
    "Calls": "num_api_calls",
}


def shown(page):
    """The ids of the cells in the table."""
    return page.locator(".cells tbody a").evaluate_all("links => links.map(a => a.href.split('/').pop())")


def follow(page, control):
    with page.expect_navigation() as navigation:
        control.click()
    assert navigation.value.ok


def stored(database, run="varied"):
    with Store.read(database) as store:
        return {row.cell_id: row for row in store.rows(run)}


def test_every_link_leads_somewhere(page):
    clicked = set()
    for address in PAGES:
        page.goto(address)
        expect(page.get_by_text("Reading the run")).to_have_count(0)
        here = page.url
        for href in page.locator("a:not(.skip)").evaluate_all("links => links.map(a => a.getAttribute('href'))"):
            if href in clicked:
                continue
            clicked.add(href)
            if page.url.partition("#")[0] != here:
                page.goto(here)
            link = page.locator(f"a[href='{href}']").first
            if href.startswith("#"):
                link.click()
                expect(page.locator(href)).to_be_in_viewport()
            elif "/export/" in href or "/diff/" in href:
                with page.expect_download() as download:
                    link.click()
                assert download.value.path().read_text().startswith(("cell_id,", '{"run_name"', "diff --git")), href
            else:
                follow(page, link)
                assert not href.endswith("#cells") or shown(page), f"{href} matches no cell"
    kinds = {part for href in clicked for part in urlsplit(href).path.split("/")}
    assert kinds >= {"cell", "compare", "diff", "call", "csv", "json", "tasks", "anatomy", "failures", "openapi.json"}


def test_a_rate_leads_to_its_cells_and_a_finding_to_its_turn(page):
    page.goto("/run/flawed/findings")
    follow(page, page.locator(".rates tr", has_text=FindingKind.FAILED_TOOL.label).get_by_role("link", name="3/3"))
    expect(page.get_by_role("combobox", name="Finding")).to_have_value("failed_tool")
    expect(page.locator(".cells tbody tr")).to_have_count(3)
    page.get_by_role("combobox", name="Harness").select_option("All")
    follow(page, page.get_by_role("button", name="Filter"))
    expect(page.locator(".cells tbody tr")).to_have_count(4)

    follow(page, page.locator(".cells").get_by_role("link", name="Turn 2").first)
    expect(page.locator(".turn:target h4")).to_have_text("Turn 2")
    expect(page.locator(".turn:target + .turn pre", has_text=SCRIPT)).to_be_in_viewport()

    page.goto("/run/flawed/compare?a=b__m__two__r0&b=b__m__two__r0")
    page.locator("#b-findings").get_by_role("link", name="A side call").click()
    expect(page.locator("#b-conversation .turn:target + .turn pre", has_text=SCRIPT)).to_be_in_viewport()
    assert page.evaluate("[window.pwned, document.scripts.length, document.images.length]") == [None, 1, 0]


def test_a_report_filters_its_own_cells(page, database, tmp_path):
    with Store.read(database) as store:
        page.goto(write_report(store, "flawed", tmp_path, ["html"])["html"].as_uri())
    listed = page.locator(".cells tbody tr:visible")
    page.locator(".rates tr", has_text=FindingKind.FAILED_TOOL.label).get_by_role("link", name="1/3").click()
    expect(listed).to_have_text([re.compile(rf"^onea.*{FindingKind.FAILED_TOOL.label}")])
    expect(listed).to_be_in_viewport()
    page.get_by_role("combobox", name="Harness").select_option("All")
    page.reload()
    expect(listed).to_have_count(4)
    expect(page.locator("#filter output")).to_have_text("4 of 6")
    assert page.evaluate("[window.pwned, document.scripts.length, document.images.length]") == [None, 1, 0]


def test_each_filter_and_blank_ones(page, database):
    rows = stored(database)
    page.goto("/run/varied")
    submit = page.get_by_role("button", name="Filter")
    follow(page, submit)
    assert "min_success_pct=&" in page.url and shown(page) == list(rows)[:50]
    steps = [
        ("Per page", "100", lambda row: True),
        ("Track", "swe", lambda row: True),
        ("Model", "org/model:b", lambda row: row.model == "org/model:b"),
        ("Minimum success", "60", lambda row: (row.success or 0) >= 0.6),
        ("Outcome", "pass", lambda row: row.exit_class == "pass"),
        ("Harness", "alder", lambda row: row.harness == "alder"),
        ("Task", " two ", lambda row: row.task_id == "two"),
    ]
    left = list(rows.values())
    for label, value, matches in steps:
        field = page.get_by_role("form", name="Filters").get_by_label(label)
        field.fill(value) if label in ("Minimum success", "Task") else field.select_option(value)
        follow(page, submit)
        left = [row for row in left if matches(row)]
        assert shown(page) == [row.cell_id for row in left] != [], label
    assert page.locator(".board h3").all_inner_texts() == ["org/model:b · swe"]
    page.get_by_role("textbox", name="Task").fill("none")
    follow(page, submit)
    expect(page.get_by_text("No cell matches")).to_be_visible()
    follow(page, page.get_by_role("link", name="Clear"))
    assert shown(page) == list(rows)[:50]


def test_each_sort_both_ways_keeps_the_filter(page, database):
    rows = stored(database)
    page.goto("/run/varied?min_success=0.1&per_page=100")
    for label, column in HEADINGS.items():
        for order in ("ascending", "descending"):
            follow(page, page.locator(".cells thead a", has_text=label))
            values = [getattr(rows[cell], column) for cell in shown(page)]
            assert len(values) == sum(bool(row.success) for row in rows.values())
            assert all(a <= b if order == "ascending" else a >= b for a, b in pairwise(values)), label
            assert page.locator(f"th[aria-sort={order}]").inner_text() == label


def test_paging_and_exports_follow_the_table(page):
    page.goto("/run/varied?model=model-a&sort=total_cost&order=desc&per_page=12")
    pages = [shown(page)]
    for _ in range(2):
        follow(page, page.get_by_role("link", name="Next"))
        pages.append(shown(page))
    assert [len(cells) for cells in pages] == [12, 12, 6]
    for label, expected in (("Previous", pages[1]), ("First", pages[0]), ("Last", pages[2])):
        follow(page, page.get_by_role("link", name=label))
        assert shown(page) == expected
    for kind, read in (("csv", csv.DictReader), ("json", lambda file: json.load(file)["results"])):
        with page.expect_download() as download:
            page.get_by_role("link", name=f"Export {kind}").click()
        assert download.value.suggested_filename == f"varied.{kind}"
        with download.value.path().open(newline="") as file:
            assert [row["cell_id"] for row in read(file)] == [cell for cells in pages for cell in cells]


def test_a_cell_s_detail_and_two_side_by_side(page):
    page.goto("/run/varied/cell/cedar__model-a__one__r0")
    expect(page.get_by_text("Turn 4 paid again")).to_be_visible()
    result = page.locator(".said", has_text="Tool result").first
    result.locator("summary").click()
    expect(result.locator("pre")).to_be_visible()
    assert page.locator(".diff .removed").count() == 2 and page.locator("[aria-label=Tests] tr").count() == 8
    assert page.locator("[aria-label=Calls] tbody tr").count() == page.locator(".turn").count() > 3
    page.get_by_label("Against").select_option("elm__model-a__one__r1")
    follow(page, page.get_by_role("button", name="Compare"))
    follow(page, page.get_by_role("link", name="Swap"))
    page.locator("select[name=b]").select_option("fir__model-a__one__r0")
    follow(page, page.get_by_role("button", name="Compare"))
    assert page.locator(".sides h3").all_inner_texts() == ["A: elm", "B: fir"]
    left, right = (diff.bounding_box() for diff in page.locator(".diff").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]


def test_the_report_is_one_file_whose_links_work(page, database, tmp_path):
    with Store.read(database) as store:
        path = write_report(store, "varied", tmp_path, ["html"])["html"]
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    for link in page.locator("a:not(.skip)").all():
        link.click()
        expect(page.locator(link.get_attribute("href"))).to_be_in_viewport()
    assert page.locator("svg.chart").count() == 5 and requests == [path.as_uri()]
