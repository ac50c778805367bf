"""Running a function in Linux namespaces of its own, where it may mount a disk or take any port.

This needs no privilege. All that the function starts or mounts ends with it.
"""

import errno
import subprocess
import sys
from functools import cache
from pathlib import Path
from shutil import which

from fernery.store.reserve import RESERVE_BYTES

ROOT = Path(__file__).parents[2]
UNSHARE = "unshare --map-root-user --mount --pid --mount-proc --kill-child"


@cache
def can_isolate():
    return bool(which("unshare")) and subprocess.call([*UNSHARE.split(), "--net", "true"]) == 0


def isolated(module, function, *arguments, network=False):
    """Calls it in a new interpreter, and returns the exit status. Arguments must be literals."""
    call = f"from {module} import {function}; {function}(*{arguments!r})"
    # The first process of a namespace inherits its orphans. A shell waits for them.
    shell = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", call]
    return subprocess.call([*UNSHARE.split(), *["--net"] * network, *shell], cwd=ROOT)


def has_reserve(data_dir):
    try:
        return (data_dir / "fernery.db-reserve").stat().st_size == RESERVE_BYTES
    except FileNotFoundError:
        return False


class SmallDisk:
    """A file system that can really be filled. Only for an isolated function."""

    def __init__(self, folder, size):
        self.folder = Path(folder)
        self._filler = self.folder / "filler"
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "small", folder], check=True)

    def fill(self):
        """To the last byte, as another program would."""
        with self._filler.open("ab", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(1 << 20))
            except OSError as error:
                assert error.errno == errno.ENOSPC

    def clear(self):
        self._filler.unlink()
