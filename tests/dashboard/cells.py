"""A small harness and a provider for the tests of a cell's page, which cannot share the browser's event loop."""

import asyncio
import shlex
import threading
from contextlib import contextmanager

from harness_evaluator.scripted import ScriptedProvider

_TALK = """
import json, os, sys, urllib.request
messages = json.loads(sys.argv[2]) + [{"role": "user", "content": sys.stdin.read()}]
tools = [{"name": "look", "description": "Look around. " * 400, "input_schema": {"type": "object"}}]
for _ in range(int(sys.argv[1])):
    body = {"model": os.environ["HARNESS_EVALUATOR_MODEL"], "max_tokens": 50, "messages": messages, "tools": tools}
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    reply = json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)))
    messages += [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": "Go on."}]
"""


def talk(turns, examples="[]"):
    """A shell line that holds a conversation about its prompt. `examples` are messages to put first, as JSON."""
    return shlex.join(["python3", "-S", "-c", _TALK, str(turns), examples])


@contextmanager
def provider_aside():
    """A `ScriptedProvider` on a thread of its own."""
    loop, provider = asyncio.new_event_loop(), ScriptedProvider()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(provider.__aenter__(), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(provider.__aexit__(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
