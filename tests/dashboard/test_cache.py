import threading
from queue import Queue

import pytest

from harness_evaluator.dashboard import source
from harness_evaluator.dashboard.source import Cache, Cached


def test_the_latest_value_is_served_while_a_newer_is_worked_out_once():
    answers, asked = Queue(), []
    cache = Cache(lambda run: asked.append(run) or answers.get())
    assert cache.get("run", 1, 0) == cache.get("run", 1, 0) == Cached(None, False)
    answers.put((1, "first"))
    assert cache.get("run", 1, None) == Cached("first", True)
    assert cache.get("run", 2, 0) == Cached("first", False)
    answers.put((3, "third"))
    assert cache.get("run", 2, None) == cache.get("run", 3, 0) == Cached("third", True)
    assert asked == ["run", "run"]


def test_slow_work_rests_unless_someone_waits_for_it(monkeypatch):
    monkeypatch.setattr(source, "QUICK_SECONDS", -1)
    monkeypatch.setattr(source, "REST", 10**12)
    values = iter([(1, "first"), (2, "second")])
    cache = Cache(lambda run: next(values))
    cache.get("run", 1, None)
    assert cache.get("run", 2, 60) == Cached("first", False)
    assert cache.get("run", 2, None) == Cached("second", True)


def test_a_fault_reaches_the_request_and_the_next_one_tries_again():
    fixed = threading.Event()
    cache = Cache(lambda run: (1, "value") if fixed.is_set() else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        cache.get("run", 1, None)
    fixed.set()
    assert cache.get("run", 1, None) == Cached("value", True)
