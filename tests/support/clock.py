"""A wall clock that jumps, for this process alone."""

import time


def shift_clock(monkeypatch, seconds):
    now = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + seconds * 10**9)
    monkeypatch.setattr(time, "time", lambda: now() / 1e9 + seconds)
