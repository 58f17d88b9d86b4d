"""Two runs side by side, and trends: the API, the command that says the same, and the pages in Chromium."""

import json

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from typer.testing import CliRunner

from harness_evaluator.cli import app
from harness_evaluator.dashboard.app import create_app
from harness_evaluator.records import Arm
from harness_evaluator.store import Store
from harness_evaluator.store.lock import Holder, holding
from tests.reporting.histories import ELM, TASKS, store_run
from tests.reporting.runs import HOSTILE, SCRIPT

LONG = "a-release-candidate-with-a-very-long-name-that-does-not-fit"
REVIEWED = Arm("birch-with-the-teams-agents-md-and-three-skills", "org/model:b", "model-a")
NOTE = "It runs with --bash-env."


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """From `old` to `new`, t0 starts to pass and t1 to fail, though its first repeat still passes."""
    path = tmp_path_factory.mktemp("history") / "results.db"
    store_run(path, "elsewhere", 0, tasks=["x"], version=HOSTILE, cost=None)
    store_run(path, "old", 1, ["t0"], arms=[ELM, Arm("fir", "model-a")], repeats=3, differences=(NOTE,))
    changed = {"tasks": [*TASKS[:7], "added"], "edited": ["t6"], "version": "2.0", "differences": (NOTE, "It is new.")}
    store_run(path, "new", 2, [("t1", 1), ("t1", 2)], repeats=3, **changed)
    store_run(path, "half", 3, pending=TASKS[4:], version="2.0")
    store_run(path, LONG, 4, TASKS, arms=[ELM, REVIEWED], version="2.0", scripted=True)
    return path


@pytest.fixture(scope="module")
def site(history, serve):
    with serve(history) as url:
        yield url


@pytest.fixture(scope="module")
def api(history):
    return TestClient(create_app(history))


def compare(history, *words):
    return CliRunner().invoke(app, ["compare", *words, "--db", str(history)], catch_exceptions=False).stdout


@pytest.mark.parametrize("options", [{}, {"margin": "0.1", "fail_on": "time,cost", "tolerance_pct": "0"}])
def test_the_api_says_what_the_command_says(history, api, options):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    served = api.get("/api/compare", params={"a": "old", "b": "new", **options}).json()
    assert served == json.loads(compare(history, "old", "new", "--json", *flags))
    assert served["outcome"] == ("inconclusive" if options else "no_regression")
    assert served["unshared_tasks"] == {"only_in_baseline": ["t7"], "only_in_candidate": ["added"], "changed": ["t6"]}


@pytest.mark.parametrize("form", [[], ["--markdown", "-"]])
def test_the_command_names_what_differed_what_flipped_and_the_cost(history, form):
    text = " ".join(compare(history, "old", "new", *form).split())
    for part in (
        *("Went from passing to failing", "Went from failing to passing", "version was 1.0, and is now 2.0"),
        *("fir with model-a: only in the baseline.", "1 task (added): only in the candidate.", "(t6): prompt changed"),
        *("shows no clear change in cost", f"Not as shipped, in elm: {NOTE}", "in elm of the candidate: It is new."),
    ):
        assert part in text
    assert "On the candidate: This run has stopped" in compare(history, "old", "half", *form)


@pytest.mark.parametrize(
    ("address", "status", "said"),
    [
        ("/api/compare?a=old", 422, "Name two runs"),
        ("/api/compare?a=old&b=neww", 404, "Did you mean 'new'"),
        ("/api/compare?a=old&b=elsewhere", 422, "No task has a result in both."),
        ("/api/compare?a=old&b=new&margin=10", 422, "write 0.1"),
        ("/api/compare?a=old&b=new&margin=nan", 422, "margin"),
        ("/api/compare?a=old&b=new&fail_on=costs", 422, "Did you mean 'cost'"),
        ("/api/compare?a=old&b=new&tolerance_pct=inf", 422, "tolerance_pct"),
        ("/compare?b=neww", 404, "Did you mean 'new'"),
        ("/api/trend?last=0", 422, "last"),
        ("/api/trend?run=neww", 404, "Did you mean 'new'"),
    ],
)
def test_a_bad_request_is_explained(api, address, status, said):
    response = api.get(address)
    assert (response.status_code, said in response.json()["detail"]) == (status, True)


def test_the_trend_api_filters(api):
    def runs(query):
        return [[point["run"] for point in each["points"]] for each in api.get(f"/api/trend?{query}").json()["trends"]]

    assert runs("harness=elm") == [["elsewhere", "old", "new", "half"], [LONG]]
    assert (runs("run=old&last=3"), runs("reviewer=model-a")) == ([["old", "new", "half"], ["old"]], [[LONG]])


def test_a_filter_of_only_spaces_is_blank(api):
    assert api.get("/api/trend?harness=%20").json() == api.get("/api/trend").json()


def test_cached_figures_follow_new_changed_and_deleted_runs(tmp_path):
    store_run(path := tmp_path / "results.db", "one", 0)
    client = TestClient(create_app(path))

    def rates():
        return [point["pass_rate"]["value"] for point in client.get("/api/trend").json()["trends"][0]["points"]]

    assert (rates(), "has only one" in client.get("/compare").text) == ([1], True)
    store_run(path, "two", 1, pending=TASKS)
    assert "has no results for 1 arm" in client.get("/api/compare?a=one&b=two").json()["headline"]
    store_run(path, "two", 1, TASKS)
    assert (rates(), client.get("/api/compare?a=one&b=two").json()["arms"][0]["now"]["results"]) == ([1, 0], 8)
    with Store.open(path) as store, store.connection as db:
        db.execute("DELETE FROM runs WHERE name = 'one'")
    assert rates() == [0]


def test_many_flips_and_many_arms_are_paged(tmp_path):
    arms = [Arm(f"h{number:02}", "model-a") for number in range(31)]
    store_run(path := tmp_path / "results.db", "one", 0, arms=arms, tasks=TASKS[:2])
    store_run(path, "two", 1, TASKS, arms=arms, tasks=TASKS[:2])
    client = TestClient(create_app(path))
    flips = [client.get(f"/compare?a=one&b=two&page={page}").text.count("/run/two/cell/") for page in (1, 2, 9)]
    cards = [client.get(f"/trend?page={page}").text.count('<article class="card trend">') for page in (1, 2)]
    assert (flips, cards) == ([50, 12, 12], [30, 1])


def test_from_a_run_to_the_cells_of_a_task_that_flipped(page):
    page.goto("/run/new")
    page.get_by_role("link", name="Compare with another run").click()
    expect(page.locator("h1")).to_have_text("new against old")
    expect(page.get_by_role("region", name="What differed")).to_contain_text("Harness elmversion1.02.0")
    expect(page.get_by_text(f"Not as shipped, in elm: {NOTE}")).to_be_visible()
    for way, cells in {
        "passing to failing": ["old/cell/elm__model-a__t1__r0", "new/cell/elm__model-a__t1__r1"],
        "failing to passing": ["old/cell/elm__model-a__t0__r0", "new/cell/elm__model-a__t0__r0"],
    }.items():
        links = page.get_by_role("region", name=f"Went from {way}").get_by_role("link")
        assert [link.get_attribute("href") for link in links.all()] == [f"/run/{cell}" for cell in cells]
    links.last.click()
    expect(page.locator("h1")).to_contain_text("t0")


def test_from_the_list_to_any_two_runs_with_a_margin(page):
    page.goto("/")
    page.get_by_role("link", name="Compare two runs").click()
    for name, value in {"a": "old", "b": "new", "margin": "0.1"}.items():
        page.locator(f"select[name={name}]").select_option(value)
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".headline")).to_contain_text("more than the margin of 10 points")
    page.get_by_role("link", name="Swap").click()
    expect(page.locator("h1")).to_have_text("old against new")
    expect(page.get_by_label("Acceptable fall")).to_have_value("0.1")


def test_each_odd_pair_has_a_clear_page_that_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    for address, sentences in {
        "/compare?a=old&b=old": ["are the same run", "Nothing differed"],
        "/compare?a=elsewhere&b=old": ["There is nothing to compare.", SCRIPT],
        "/compare?a=old&b=half": ["half: This run has stopped", "4 attempts with no result"],
        f"/compare?a=old&b={LONG}": ["only elm now ran on a scripted model", "reviewed by model-a"],
        "/trend": ["These are rehearsals", SCRIPT],
    }.items():
        page.goto(address)
        for sentence in sentences:
            expect(page.locator("main")).to_contain_text(sentence)
        assert page.evaluate("[document.documentElement.scrollWidth, window.pwned]") == [390, None]
        expect(page.locator("#live")).to_be_hidden()


def test_a_step_of_the_trend_leads_to_its_comparison(page):
    page.goto("/")
    page.get_by_role("link", name="Trend").click()
    card = page.locator(".trend").first
    expect(card.get_by_role("row").filter(has_text="from old")).to_contain_text("version was 1.0, and is now 2.0")
    rate, cost = card.locator(".trend-chart").all()
    assert [chart.locator("circle").count() for chart in (rate, cost)] == [4, 3]
    step = rate.locator(".step").first.bounding_box()
    page.mouse.click(step["x"] + step["width"] / 2, step["y"] + step["height"] / 2)
    expect(page.locator("h1")).to_have_text("new against old")
    page.go_back()
    card.get_by_role("link", name="other tasks").last.click()
    expect(page.locator("h1")).to_have_text("old against elsewhere")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "said"), [("/compare?a=old&b=half", "3 of 8"), ("/trend?harness=elm", "pts")], ids=["compare", "trend"]
)
def test_a_page_follows_a_run_until_it_ends(page, serve, tmp_path, address, said):
    store_run(path := tmp_path / "results.db", "old", 0)
    store_run(path, "half", 1, pending=TASKS[2:])
    with serve(path) as url:
        with holding(path, "half", Holder.RUN):
            page.goto(url + address)
            expect(page.locator("#live")).to_be_visible()
            expect(page.locator("main")).not_to_contain_text(said)
            store_run(path, "half", 1, TASKS[3:])
        expect(page.locator("main")).to_contain_text(said)
        expect(page.locator("#live")).to_be_hidden()
        page.goto("about:blank")
