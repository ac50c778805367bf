"""The soak test's backups, which are taken while everything else goes on."""

import itertools
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.soak_users import Users, images_of
from tests.service.helpers import opened, orphans, settings_in
from tests.serving import environment

PAUSE_SECONDS = 5


class Backups:
    def __init__(self, source: Path, folder: Path, users: Users) -> None:
        self._source, self._folder, self._users = source, folder, users
        self.process: subprocess.Popen[str] | None = None
        self.latest: Path | None = None
        self.outcomes = Counter[str]()

    def take(self) -> None:
        for number in itertools.count():
            if self._users.done.wait(PAUSE_SECONDS):
                return
            target = self._folder / f"backup-{number}"
            kept, deleted = set(self._users.kept), set(self._users.deleted)
            outcome = self._copy(target)
            self.outcomes[outcome] += 1
            found = _datasets_in(target)
            if found or outcome == "whole":  # it may be killed after it has committed
                assert kept <= found and not deleted & found
                assert outcome != "whole" or not orphans(settings_in(target))
                target, self.latest = self.latest, target
            if target:
                shutil.rmtree(target)

    def _copy(self, target: Path) -> str:
        self.process = subprocess.Popen(
            [sys.executable, "-m", "fernery", "copy", target],
            env=environment(data_dir=self._source),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        _, errors = self.process.communicate()
        if self.process.returncode == 1 and "is full" in errors.splitlines()[-1]:
            return "refused by the full disk"
        assert self.process.returncode in (0, -signal.SIGKILL), errors
        return "killed" if self.process.returncode else "whole"


def _datasets_in(folder: Path) -> set[int]:
    """Their numbers, after reading an image of each."""
    numbers, cursor = set(), None
    with opened(settings_in(folder)) as service:
        while True:
            page = service.datasets.list(cursor)
            for dataset in page.items:
                if dataset.name.startswith("d"):
                    numbers.add(number := int(dataset.name[1:]))
                    first = service.datasets.read_item(dataset.id, 1)
                    assert np.array_equal(first, images_of(number)[0])
            if not (cursor := page.next_cursor):
                return numbers
