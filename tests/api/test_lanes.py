"""Only work that has shown itself quick may run on the event loop."""

import asyncio
import threading
import time

from fernery.api.lanes import Lane
from fernery.settings import Settings


def test_work_leaves_the_event_loop_until_its_kind_is_quick_and_again_when_it_is_not(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "thread_time", lambda: clock[0])
    lane = Lane("test", Settings())

    def ran_on_the_loop(kind, seconds):
        def work():
            clock[0] += seconds
            return threading.current_thread() is threading.main_thread()

        return asyncio.run(lane.run(work, kind))

    assert [ran_on_the_loop(None, 0) for _ in range(2)] == [False, False]
    places = [ran_on_the_loop("small", seconds) for seconds in (5, 0, 0, 5, 0, 0)]
    assert places == [False, False, True, True, False, True]
    assert not ran_on_the_loop("another", 0)
