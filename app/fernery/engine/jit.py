"""Compiling with numba, into a cache that cannot go stale.

numba notices an edit to a kernel's own file but not to a file it calls into, so the cache folder
is named after a hash of the whole engine.
"""

import hashlib
import os
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_USER = os.getuid() if hasattr(os, "getuid") else 0  # Windows has none, and reports owners as 0
_switching_folder = threading.Lock()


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
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    for parent in (numba.config.CACHE_DIR, user_cache, os.environ.get("TMPDIR", "/tmp")):
        folder = Path(parent, f"fernery-{_USER}")
        if parent and not parent.startswith("~") and _is_ours(folder):
            return folder / digest
    return None


def cached(compiler: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    """Apply a numba decorator with our cache folder, and leave the program's own as it was."""
    folder = cache_folder()
    with _switching_folder:
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            return compiler(cache=folder is not None, error_model="numpy", **options)(function)
        finally:
            numba.config.CACHE_DIR = theirs


def kernel(function: Function) -> Function:
    """Compile on first use, to run without the GIL. Kernels check no bounds."""
    return cast(Function, cached(numba.njit, function, nogil=True))


def inline(function: Function) -> Function:
    """A step of a kernel, compiled into its callers."""
    return cast(Function, numba.njit(function, error_model="numpy", forceinline=True))


def step(function: Function) -> Function:
    """Like `inline`, but still a plain function, which a cached closure can be keyed on."""
    return cast(Function, register_jitable(error_model="numpy", forceinline=True)(function))
