"""Uploads, jobs, backups and encodes through kills and a full disk, then a check of them all.

python -m benchmarks.soak [--kills 100] [--seed 0]

It runs in Linux namespaces of its own, where it mounts a small disk to fill.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import psutil

from benchmarks.soak_backups import Backups
from benchmarks.soak_users import Checker, Users, files_of
from tests.faults.isolation import SmallDisk, has_reserve, isolated
from tests.faults.processes import eventually, family, is_alive, kill
from tests.service.helpers import orphans, settings_in
from tests.serving import free_port, serve

VICTIMS = ("api", "worker", "trainer", "all", "backup")
DISK_BYTES = 1 << 30
FULL_SHARE = 0.2
"""Of the kills, those that happen on a full disk."""


class Soak:
    def __init__(self, folder: Path, running: ExitStack) -> None:
        (folder / "disk").mkdir()
        self.disk = SmallDisk(folder / "disk", DISK_BYTES)
        self.data = self.disk.folder / "data"
        self._running, self._port = running, free_port()
        self._start()
        self.users = Users(self.server.url)
        self.backups = Backups(self.data, folder, self.users)
        self.kills, self.fillings = Counter[str](), 0
        self.processes: list[psutil.Process] = []

    def _start(self) -> None:
        self.server = self._running.enter_context(serve(self.data, port=self._port, job_niceness=0))

    def strike(self, victim: str) -> None:
        """Kill it, if it is running."""
        children, backup = family(self.server.process), self.backups.process
        self.processes += children
        if victim in ("api", "all"):
            kill(self.server.process, *(children if victim == "all" else ()))
            eventually(lambda: not any(map(is_alive, children)))
            self._running.close()
            self._start()
        elif victim == "backup" and backup and backup.poll() is None:
            backup.kill()
        elif targets := family(self.server.process, victim):
            kill(*targets)
        else:
            return
        self.kills[victim] += 1

    @contextmanager
    def full_disk(self) -> Iterator[None]:
        """At its end, a DELETE must succeed at the first try."""
        name = f"s{self.fillings}"
        self.users.upload(name, files_of(self.fillings))
        while True:
            eventually(lambda: has_reserve(self.data))
            self.disk.fill()
            if has_reserve(self.data):  # else a process released it meanwhile, for the filler
                break
            self.disk.clear()
        yield
        reply = self.server.client.delete(f"/v1/datasets/{name}")
        assert reply.status_code == 204, reply.text
        self.disk.clear()
        self.fillings += 1

    def disturb(self, kills: int, rng: random.Random) -> None:
        with ThreadPoolExecutor() as pool:
            works = self.users.upload_and_train, self.users.encode, self.backups.take
            clients = [pool.submit(work) for work in works]
            try:
                while self.kills.total() < kills and not any(each.done() for each in clients):
                    with self.full_disk() if rng.random() < FULL_SHARE else nullcontext():
                        time.sleep(rng.uniform(0, 6))
                        self.strike(rng.choice(VICTIMS))
            finally:
                self.users.done.set()
        for client in clients:
            client.result()


def run(folder: str, kills: int, seed: int) -> None:
    with ExitStack() as running:
        soak = Soak(Path(folder), running)
        soak.disturb(kills, random.Random(seed))
        users = soak.users
        with serve(Path(folder, "undisturbed"), job_niceness=0) as undisturbed:
            check = Checker(undisturbed)
            assert check.datasets(soak.server) == users.kept
            jobs = check.jobs(soak.server)
            assert sorted(job["id"] for job in jobs) == sorted(users.jobs.values())
            if soak.backups.latest:
                with serve(soak.backups.latest, job_niceness=0) as restored:
                    check.datasets(restored)
                    check.jobs(restored)
        eventually(lambda: not orphans(settings_in(soak.data)))
        soak.processes += family(soak.server.process)
    assert not any(map(is_alive, soak.processes))

    models = Counter(job["kind"] for job in jobs)
    print(f"{soak.kills.total()} kills: {dict(sorted(soak.kills.items()))}")
    print(f"The disk was full {soak.fillings} times, and refused {users.refusals} calls.")
    print(f"Backups: {dict(soak.backups.outcomes)}")
    print(f"Models: {dict(models)}")
    print(
        f"Checked {len(users.kept)} datasets, {len(users.deleted)} deletions and "
        f"{users.encodes} encodes; {users.retries} calls were retried."
    )
    print("Nothing was lost, doubled or wrong, and no blob or process was left behind.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(isolated("benchmarks.soak", "run", folder, options.kills, options.seed))


if __name__ == "__main__":
    main()
