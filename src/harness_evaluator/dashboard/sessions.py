"""The browsers that have signed in. Sessions live in memory, so a restart of the dashboard ends them all."""

import hashlib
import secrets
import threading
import time
from collections.abc import Callable

SESSION_SECONDS = 24 * 3600
MAX_SESSIONS = 1000


class SignIns:
    """Sessions by their random ids. Only a digest of each id is kept, so the time of a look-up says nothing of it."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock, self._lock = clock, threading.Lock()
        # When each ends, the least recently used first. A program that sends `?token=` and keeps no cookies begins a
        # session with every request. Those are never used, and must not push out a browser's.
        self._unused: dict[bytes, float] = {}
        self._used: dict[bytes, float] = {}

    def begin(self) -> str:
        session = secrets.token_urlsafe(32)
        with self._lock:
            _add(self._unused, _digest(session), self._clock() + SESSION_SECONDS)
        return session

    def use(self, session: str) -> bool:
        """Whether the session has begun and not ended."""
        with self._lock:
            ends_at = self._remove(key := _digest(session))
            if ends_at is None or ends_at <= self._clock():
                return False
            _add(self._used, key, ends_at)
            return True

    def end(self, session: str) -> None:
        with self._lock:
            self._remove(_digest(session))

    def _remove(self, key: bytes) -> float | None:
        return self._used.pop(key, None) or self._unused.pop(key, None)


def _add(sessions: dict[bytes, float], key: bytes, ends_at: float) -> None:
    sessions[key] = ends_at
    if len(sessions) > MAX_SESSIONS:
        del sessions[next(iter(sessions))]


def _digest(session: str) -> bytes:
    return hashlib.sha256(session.encode()).digest()
