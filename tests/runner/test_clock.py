"""What holds a harness up is outside its time and its limit. Times here are made up, or compared with a known wait."""

import asyncio
import signal

import pytest
from aiohttp import web

from harness_evaluator import suspension
from harness_evaluator.agent import prompting
from harness_evaluator.agent.prompting import Clock
from harness_evaluator.gateway import health
from harness_evaluator.gateway.health import Health, Timing
from harness_evaluator.records import Call
from harness_evaluator.wire import Usage
from tests.agents import ASK
from tests.gateway.rig import FakeProvider, until
from tests.support import FIX, IN_SHELL, PROGRAM, Stored, command, run, run_file, tiny_task
from tests.wire.replies import block, close, start, stream, text, thought


class Story:
    """Calls on a clock that the test moves."""

    def __init__(self, monkeypatch):
        self.start = self.now = suspension.now() + 0.001
        for module in (health, prompting):
            monkeypatch.setattr(module, "now", lambda: self.now)
        self.health, self.count = Health(), 0
        self.clock = Clock(self.health)

    def ask(self, at, *, tools=True, size=10_000, model="own"):
        self.now, self.count = self.start + at, self.count + 1
        made = Timing(self.now)
        call = Call(str(self.count), None, None, "anthropic", None, "POST", "/", 0, request_model=model)
        self.health.began(call, made, size, to_own_model=model == "own", has_tools=tools)
        made.send()
        return made

    def hear(self, made, at, size=200, before_output=False, piece=None):
        self.now = self.start + at
        made.hear(piece or b"x" * size, before_output=before_output)

    def hang_up(self, made, at):
        self.now = self.start + at
        made.client_left()

    def end(self, made, at, usage=None, failed=False):
        self.now = self.start + at
        made.end(usage, failed=failed)

    def read(self, at):
        self.now = self.start + at
        seconds, lost = self.clock.read()
        return round(seconds), [(stretch.cause, round(stretch.seconds)) for stretch in lost]


@pytest.fixture
def story(monkeypatch):
    return Story(monkeypatch)


def test_refusals_and_the_waits_between_them_are_lost(story):
    story.end(story.ask(2), 3, failed=True)
    assert story.read(20) == (2, [("provider_error", 18)])
    story.end(story.ask(26), 27, failed=True)
    story.end(story.ask(50), 54)
    assert story.read(60) == (12, [("provider_error", 48)])


def test_a_harness_that_never_tries_again_does_not_stop_the_clock_for_ever(story):
    story.end(story.ask(0), 0, failed=True)
    assert story.read(1000) == (880, [("provider_error", 120)])


@pytest.mark.parametrize("title_first", [True, False])
def test_a_title_that_fails_loses_nothing(story, title_first):
    title = story.ask(0, tools=False, size=500) if title_first else None
    work = story.ask(1)
    story.end(title or story.ask(1, tools=False, size=500), 2, failed=True)
    story.end(work, 3)
    assert story.read(60) == (60, [])


def test_the_wait_for_a_summary_is_lost(story):
    story.end(story.ask(0), 1)
    story.end(story.ask(2, tools=False), 2, failed=True)
    story.end(story.ask(32, tools=False), 35)
    assert story.read(40) == (10, [("provider_error", 30)])


def test_time_in_which_a_sub_agent_works_is_not_lost(story):
    helper, refused = story.ask(0), story.ask(0)
    story.end(refused, 1, failed=True)
    story.end(helper, 4)
    story.end(story.ask(10), 11)
    assert story.read(11) == (5, [("provider_error", 6)])


@pytest.mark.parametrize(
    ("usage", "burst", "before_output", "stalled"),
    [
        (Usage(9000, 200), 300, False, True),
        (Usage(100, 200), 300, True, True),
        (Usage(9000, 5000), 300, False, True),
        (Usage(9000, 3000, reasoning_tokens=2900), 300, False, False),
        (Usage(9000, 3000), 12_000, False, False),
        (Usage(40_000, 200), 300, True, False),
        (None, 300, False, False),
    ],
    ids=["mid-stream", "at the start", "in a long reply", "thinking", "a whole tool call", "a long prompt", "no usage"],
)
def test_a_silence_is_a_stall_unless_the_model_may_have_needed_it(story, usage, burst, before_output, stalled):
    made = story.ask(0)
    story.hear(made, 1)
    story.hear(made, 20, piece=stream({"type": "ping"}, ": still here"))
    story.hear(made, 30, piece=stream({"type": "keepalive", "sequence_number": 3000}))
    assert story.health.seconds_in_doubt() == pytest.approx(29)
    story.hear(made, 61, burst, before_output)
    story.end(made, 62, usage)
    assert story.read(62) == ((2, [("stall", 60)]) if stalled else (62, []))


@pytest.mark.parametrize(("prompt_tokens", "lost"), [(100, [("provider_error", 30)]), (100_000, [])])
def test_a_hang_up_is_the_harness_own_if_the_reply_shows_that_the_model_was_at_work(story, prompt_tokens, lost):
    made = story.ask(0)
    story.hang_up(made, 30)
    retry = story.ask(30)
    assert story.health.streak()
    story.hear(made, 40, before_output=True)
    story.end(made, 40, Usage(prompt_tokens, 10))
    assert bool(story.health.streak()) == bool(lost)
    story.end(retry, 41)
    assert story.read(41)[1] == lost


def test_an_error_of_another_model_that_the_harness_does_without_frees_none_of_its_time(story):
    story.end(story.ask(0, model="other"), 1, failed=True)
    assert story.read(20) == (19, [("provider_error", 1)])
    story.end(story.ask(30), 31)
    assert story.read(31) == (30, [("provider_error", 1)])


def test_a_harness_with_no_tools_waits_for_its_second_model_but_can_finish_without_it(story):
    story.end(story.ask(0, tools=False), 1)
    story.end(story.ask(2, tools=False, model="weak"), 2, failed=True)
    story.end(story.ask(27, tools=False, model="weak"), 27, failed=True)
    assert (story.read(30), story.health.fault()) == ((5, [("provider_error", 25)]), None)


async def one_cell(folder, fake, line, seconds):
    tiny_task(folder, **IN_SHELL, agent_timeout_seconds=seconds)
    return (await run(folder, harnesses=[command("a", line)], models=fake.models, outage_wait_seconds=0)).row()


async def test_a_wait_that_outlasts_the_limit_is_no_fail(tmp_path):
    async with FakeProvider() as fake:
        fake.fails(429, when=lambda: len(fake.seen) == 1)
        row = await one_cell(tmp_path, fake, f"{ASK} || sleep 4; {ASK} && {FIX}", seconds=3)
    assert (row.exit_class, row.stop_reason, row.attempts) == ("pass", "finished", 1)
    assert row.lost_ms >= 4000 > row.latency_ms >= row.provider_ms


@pytest.mark.parametrize(
    ("ends", "outcome"), [(True, ("pass", "finished")), (False, ("retryable_kill", "provider_outage"))]
)
async def test_a_stall_across_the_limit_is_no_fail(tmp_path, monkeypatch, ends, outcome):
    monkeypatch.setattr(health, "STALL_SECONDS", 1)
    monkeypatch.setattr(prompting, "STALLED_SECONDS", 60 if ends else 0.1)
    go_on = asyncio.Event()
    async with FakeProvider() as fake:
        fake.says(stream(start(input_tokens=9), text("So")), go_on, stream(*close(output_tokens=9)))
        cell = asyncio.create_task(one_cell(tmp_path, fake, f"{ASK} && {FIX}", seconds=3))
        await until(lambda: fake.seen)
        await asyncio.sleep(4.5)
        go_on.set()
        row = await cell
    assert (row.exit_class, row.stop_reason) == outcome


@pytest.mark.parametrize(("streamed", "stalled"), [([thought("hmm " * 400)], True), ([text("So")], True), ([], False)])
async def test_reasoning_that_was_over_explains_no_silence(tmp_path, monkeypatch, streamed, stalled):
    monkeypatch.setattr(health, "STALL_SECONDS", 0.5)
    go_on, end = asyncio.Event(), close(output_tokens=400, output_tokens_details={"thinking_tokens": 400})
    async with FakeProvider() as fake:
        fake.says(stream(start(input_tokens=9), block(type="thinking"), *streamed), go_on, stream(*end))
        cell = asyncio.create_task(one_cell(tmp_path, fake, f"{ASK} && {FIX}", seconds=60))
        await until(lambda: fake.seen)
        await asyncio.sleep(1)
        go_on.set()
        assert bool((await cell).lost_ms) == stalled


async def test_a_reply_that_flows_again_excuses_no_more_than_its_silence(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "STALL_SECONDS", 0.5)
    monkeypatch.setattr(prompting, "STALLED_SECONDS", 0.1)

    async def answer(request):
        await asyncio.sleep(1)
        await (response := web.StreamResponse()).prepare(request)
        for _ in range(100):
            await response.write(stream(text("and ")))
            await asyncio.sleep(0.05)
        await response.write(stream(*close(output_tokens=100)))
        return response

    async with FakeProvider() as fake:
        fake.answer = answer
        assert (await one_cell(tmp_path, fake, f"{ASK} && {FIX}", seconds=2)).stop_reason == "time_limit"


async def test_a_pause_of_the_run_fails_no_harness(tmp_path):
    """One would pass its limit, and the other gives up on a call while nobody answers."""
    tiny_task(tmp_path, **IN_SHELL, agent_timeout_seconds=4)
    harnesses = [
        command("blocked", f"{ASK}; sleep 1; {ASK} && {FIX}"),
        command("impatient", f"{ASK}; sleep 1; timeout 2 {ASK} && {FIX}"),
    ]
    async with FakeProvider() as fake:
        path = run_file(tmp_path, harnesses=harnesses, models=fake.models)
        process = await asyncio.create_subprocess_exec(*PROGRAM, "run", path, stdout=asyncio.subprocess.PIPE)
        await until(lambda: len(fake.seen) >= 2)
        await asyncio.sleep(0.2)
        process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(5)
        process.send_signal(signal.SIGCONT)
        printed, _ = await process.communicate()
    stored = Stored(tmp_path)
    assert [row.exit_class for row in stored.rows] == ["pass", "pass"]
    assert [stretch.cause for stretch in stored.attempt("blocked").lost] == ["suspended"]
    assert (stored.row("blocked").attempts, b"s lost" in printed) == (1, True)
