"""Compiled code on disk, in a cache that cannot go stale or be mixed up.

numba notices an edit to a kernel's own file but not to a file it calls into, so the folder is
named after a hash of the whole engine. It also numbers a kernel's compiled forms in an index that
processes update without a lock, so two that compile at once can leave one form under the other's
number. Here each form is a file named after its own key.
"""

import hashlib
import os
import pickle
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize

_USER = os.getuid() if hasattr(os, "getuid") else 0  # Windows has none, and reports owners as 0
_switching_folder = threading.Lock()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _is_ours(folder: Path) -> bool:
    """Cached code gets run, so the folder must be one that this user owns."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK) and folder.stat().st_uid == _USER


@cache
def cache_folder() -> Path | None:
    """Under `NUMBA_CACHE_DIR`, the user's cache or the temporary folder: the first writable."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    digest = _digest(b"".join(source.read_bytes() for source in sources))
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    parents = [numba.config.CACHE_DIR, user_cache]
    with suppress(OSError):  # there may be none
        parents.append(tempfile.gettempdir())
    for parent in parents:
        folder = Path(parent, f"fernery-{_USER}")
        if parent and not parent.startswith("~") and _is_ours(folder):
            return folder / digest
    return None


class KeyedFiles:
    """Stands in for numba's index. A form that cannot be saved is only compiled again."""

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self._folder, self._name = folder, function.__name__
        self._source = Path(function.__code__.co_filename)

    def load(self, key: object) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return pickle.loads(self._path(key).read_bytes())
        return None

    def save(self, key: object, compiled: object) -> None:
        draft = self._folder / f"{uuid.uuid4().hex}.draft"
        with suppress(OSError):
            try:
                draft.write_bytes(serialize.dumps(compiled))
                draft.replace(self._path(key))
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        identity = repr((key, self._name, numba.__version__, sys.implementation.cache_tag))
        digest = _digest(identity.encode() + self._source.read_bytes())
        return self._folder / f"{self._name[:80]}-{digest}"


def keep_on_disk(compiler: Any, function: Callable[..., Any]) -> None:
    """Give our cache to the numba object that will compile `function`."""
    if (folder := cache_folder()) is None:
        return
    with _switching_folder:  # the program's own kernels keep their folder
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            compiler.enable_caching()
        finally:
            numba.config.CACHE_DIR = theirs
    # numba has no public way to replace its index, so pyproject.toml bounds its version.
    compiler._cache._cache_file = KeyedFiles(folder, function)
