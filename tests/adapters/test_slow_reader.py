"""A harness may exit while its last events still wait for room in the pipe."""

import random
import time

import pytest

from harness_evaluator.adapters.events import through_a_file
from harness_evaluator.sandbox import BoxSpec, Command
from harness_evaluator.sandbox.process import CommandOutput
from harness_evaluator.scripted import Say
from tests.adapters.rig import make, rig

LONG = random.Random(0).randbytes(150_000).hex(" ", 12)
"""Some harnesses stop a model that repeats itself."""
MODELS = {"codex": "gpt-5.5", "gemini": "gemini-2.5-pro"}
NAMES = ("opencode", "qwen", "claude-code", "codex", "pi", "omp", "gemini", "copilot")


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
async def test_a_busy_reader_gets_the_final_message_and_the_tokens(sandbox, monkeypatch, name):
    add_stdout, pauses = CommandOutput.add_stdout, iter([1] * 20)

    def slowly(output, data):
        if len(data) > 30_000:
            time.sleep(next(pauses, 0))
        add_stdout(output, data)

    monkeypatch.setattr(CommandOutput, "add_stdout", slowly)
    async with rig(sandbox, make(name, name=MODELS.get(name, "claude-sonnet-5")), [Say(LONG)]) as ready:
        result = await ready.run()
    assert (result.error, result.exit_code, len(result.final_message)) == (None, 0, len(LONG))
    if name == "opencode":
        served = [request.usage.output_tokens for request in ready.provider.requests if request.usage]
        assert result.usage.output_tokens == max(served)


async def test_a_command_that_writes_through_a_file_keeps_its_input_its_exit_code_and_its_output_if_killed(sandbox):
    def command(line, **options):
        argv, stdin = through_a_file(["sh", "-c", line], "prompt")
        return Command(argv, stdin=stdin.encode(), **options)

    async with sandbox.open(BoxSpec()) as box:
        done = await box.run(command("cat; echo oh >&2; ls -A /tmp; exit 3"))
        assert (done.exit_code, done.stdout, done.stderr) == (3, "prompt", "oh\n")
        stopped = await box.run(command("echo begun; sleep 600", timeout=3))
        assert (stopped.timed_out, stopped.stdout) == (True, "begun\n")
