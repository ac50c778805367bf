"""One bounded pool for kernels, which release the GIL."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TypeVar

from fernery.errors import InvalidInputError

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Role(threading.local):
    mapping = False


_role = _Role()
_sharers: set[int] = set()


@cache
def thread_count() -> int:
    """`FERNERY_THREADS`, or the cores that this process may use."""
    if setting := os.environ.get("FERNERY_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InvalidInputError(f"FERNERY_THREADS must be 1 or more, not {setting!r}.")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *cpu_quotas()])


def cpu_quotas(root: Path = Path("/")) -> Iterator[int]:
    """In whole cores, the quota of each cgroup, v1 or v2, that this process is in or below.

    A container often sees its own group as the top one, and none of the path that it is told.
    """
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:  # not Linux
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:
            top, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            top, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        below = PurePosixPath(group.lstrip("/"))
        for level in (below, *below.parents):
            with suppress(OSError, ValueError):  # no such group, or its quota is "max"
                text = " ".join((top / level / file).read_text() for file in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)


def free_threads() -> int:
    """The threads that a `thread_map` from here would use: one, inside another."""
    return 1 if _role.mapping else max(1, thread_count() // max(1, len(_sharers)))


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Mark one of several tasks that run at once. Splitting each further would only cost time."""
    _sharers.add(threading.get_ident())
    try:
        yield
    finally:
        _sharers.discard(threading.get_ident())


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="fernery")


if hasattr(os, "register_at_fork"):  # a forked child has the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[work(item) for item in items]`, shared between the caller and the pool.

    The caller works too, so a busy pool delays nobody, and a nested call runs in place.
    Of several failures, the one of the earliest item is raised.
    """
    pending = list(items)
    helpers = min(free_threads(), len(pending)) - 1
    if helpers < 1:
        return [work(item) for item in pending]

    turns = iter(range(len(pending)))
    results: dict[int, Result] = {}
    failures: dict[int, BaseException] = {}

    def take_turns() -> None:
        _role.mapping = True
        for turn in turns:
            try:
                results[turn] = work(pending[turn])
            except BaseException as failure:
                failures[turn] = failure
            if failures:
                break
        _role.mapping = False

    futures = [_pool().submit(take_turns) for _ in range(helpers)]
    take_turns()
    for future in futures:
        if not future.cancel():
            future.result()
    if failures:
        raise failures[min(failures)]
    return [results[turn] for turn in range(len(pending))]
