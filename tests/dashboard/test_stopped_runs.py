"""A real run that is killed, interrupted or out of money, as Chromium, the API, reports and the terminal show it."""

import csv
import json
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

from playwright.sync_api import expect

from harness_evaluator.store import RowQuery, Status, Store
from harness_evaluator.wording import moment
from tests.agents import ASK
from tests.support import FIX, IN_SHELL, PROGRAM, cli, command, run_file, tiny_task

RESUME = "harness-evaluator run run.yaml"
SLOW_CELL = "slow__claude-sonnet-5__tiny__r0"


def write_run(folder, slow_line):
    harnesses = [command("quick", f"{ASK}; {FIX}"), command("slow", f"{ASK}; {slow_line}")]
    run_file(folder, harnesses=harnesses)


@contextmanager
def stuck(folder):
    """The real command, once `quick` has its result and `slow` has made its call."""
    before = spent_by_slow(folder)
    with subprocess.Popen([*PROGRAM, "run", "run.yaml", "--json"], cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            while spent_by_slow(folder) <= before:
                assert process.poll() is None
                time.sleep(0.1)
            yield process
        finally:
            process.kill()


def spent_by_slow(folder):
    with Store.open(folder / "results.db", create=True) as store:
        if not store.count("test", RowQuery(status=Status.COMPLETED)):
            return 0
        return sum(call.cost_usd or 0 for call in store.calls.select("test", SLOW_CELL))


def reports(folder):
    written = json.loads(cli("report", "test", "--db", "results.db", "--json", cwd=folder).stdout)
    return {kind: (folder / path).read_text() for kind, path in written.items()}


def said_everywhere(page, url, folder, kind, *words):
    """Gives the rows of the CSV report."""
    for route in ("/api/run/test/status", "/api/runs"):
        answer = page.request.get(url + route).json()
        state = answer.get("runs", [answer])[0]["run_state"]
        assert (state["kind"], state["active"], state["command"]) == (kind, False, RESUME)
    written = reports(folder)
    assert json.loads(written["json"])["run_state"] == state
    printed = [
        cli(*arguments, "--db", folder / "results.db").stdout
        for arguments in (("results", "test"), ("stats", "test"), ("show", "test", "quick__claude-sonnet-5__tiny__r0"))
    ]
    for text in (written["html"], written["md"], *printed):
        assert all(each in text for each in (*words, RESUME)), text
    rows = list(csv.DictReader(written["csv"].splitlines(keepends=True)))
    assert {row["run_state"] for row in rows} == {kind}
    return rows


def test_a_killed_run_reads_as_stopped_and_its_open_page_follows_a_resume(page, serve, tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    write_run(tmp_path, "sleep 600")
    live, notice = page.get_by_role("button", name="Live"), page.locator(".run-state")
    with stuck(tmp_path) as process, serve(tmp_path / "results.db") as url:
        page.goto(f"{url}/run/test")
        expect(page.get_by_text("1 running and 0 pending")).to_be_visible()
        expect(live).to_be_visible()
        copy = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-copy"))
        assert "copied while it ran" in cli("results", "test", "--db", copy / "results.db").stdout
        other = page.context.new_page()
        other.goto(f"{url}/run/test/compare?a={SLOW_CELL}&b=quick__claude-sonnet-5__tiny__r0")
        expect(other.locator("main form")).to_contain_text("running")

        process.kill()
        expect(other.locator("main form")).not_to_contain_text("running")
        expect(notice).to_contain_text("its process was killed")
        expect(notice.locator("code")).to_have_text(RESUME)
        expect(live).to_be_hidden()
        expect(page.locator(".running")).to_have_count(0)
        _, slow = said_everywhere(page, url, tmp_path, "killed", "its process was killed")
        assert (slow["status"], slow["stop_reason"]) == ("pending", "interrupted")
        assert float(slow["spend_usd"]) == spent_by_slow(tmp_path)
        assert page.request.get(f"{url}/api/run/test/status").json()["state"] == {"completed": 1, "pending": 1}
        for status, cells in (("running", 0), ("pending", 1)):
            assert page.request.get(f"{url}/api/run/test?status={status}").json()["total"] == cells
        for path in ("/", "/run/test/failures", f"/run/test/cell/{SLOW_CELL}"):
            other.goto(url + path)
            expect(other.locator("main")).to_contain_text("killed")
            expect(other.locator(".running, #live:visible")).to_have_count(0)
        other.close()

        with stuck(tmp_path) as resumed:
            expect(page.get_by_text("1 running and 0 pending")).to_be_visible()
            expect(live).to_be_visible()
            resumed.send_signal(signal.SIGINT)
            assert resumed.wait() == 130
        expect(notice).to_contain_text("it was interrupted")
        expect(live).to_be_hidden()


def test_a_run_out_of_money_says_so_and_its_advice_works(page, serve, tmp_path):
    def run_with(budget_usd, *options):
        keys = {"harnesses": [command("quick", f"{ASK}; {FIX}")], "repeats": 3, "parallel_runs": 1}
        run_file(tmp_path, budget_usd=budget_usd, **keys)
        return cli("run", "run.yaml", *options, cwd=tmp_path)

    tiny_task(tmp_path, **IN_SHELL)
    assert "raise `budget_usd`" in run_with(1e-6, "--json").stderr
    with serve(tmp_path / "results.db") as url:
        page.goto(url)
        expect(page.get_by_role("button", name="Live")).to_be_hidden()
        page.get_by_role("link", name="Stopped: budget spent").click()
        notice = page.locator(".run-state")
        expect(notice).to_contain_text("its budget ran out")
        expect(notice).to_contain_text("raise budget_usd above")
        expect(page.get_by_role("button", name="Live")).to_be_hidden()
        said_everywhere(page, url, tmp_path, "budget_spent", "its budget ran out", "budget_usd")

        assert run_with(5, "--json").returncode == 0
        expect(notice).to_have_count(0)
        assert page.request.get(f"{url}/api/run/test/status").json()["run_state"]["kind"] == "finished"
    assert "ran out" not in reports(tmp_path)["md"]


def test_last_run_is_when_a_run_last_did_something(page, serve, database, tmp_path):
    path, late = shutil.copy(database, tmp_path), "2131-05-06T07:08:09+00:00"
    with Store.open(path) as store, store.connection as db:
        db.execute(
            "UPDATE runs SET created_at = ?1, updated_at = ?1 WHERE name = 'flawed'", ["2020-01-01T00:00:00+00:00"]
        )
        db.execute("UPDATE cells SET timestamp = ? WHERE run_name = 'flawed' AND task_id = 'two'", [late])
    with serve(path) as url:
        page.goto(url)
        first = page.locator("#runs tbody tr").first
        expect(first).to_contain_text("flawed")
        expect(first.locator("td").last).to_have_text(moment(late))
