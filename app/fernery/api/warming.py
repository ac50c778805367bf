"""Loading the common kernels before the first request.

The compiler never gives back the 250 MB that it works in. So when a kernel turns out not to be in
the cache, a child process fills the cache and exits, and this one goes on by loading from it.
"""

import gc
import logging
import subprocess
import sys

from numba.core import event

from fernery.engine.cache import cache_folder
from fernery.images.copies import warm_copies
from fernery.images.files import warm_decoding
from fernery.learning.classify import warm_prediction
from fernery.learning.warm import warm_encoding

_log = logging.getLogger(__name__)


class _CompileElsewhere(event.Listener):  # type: ignore[misc]
    _done = False

    def on_start(self, _: object) -> None:
        if not self._done:
            self._done = True
            gc.enable()
            _log.info("Compiling the kernels for this machine. It takes about half a minute.")
            if cache_folder():
                subprocess.run([sys.executable, "-P", "-m", __name__], check=False)

    def on_end(self, _: object) -> None:
        pass


def _use_each_kernel() -> None:
    warm_decoding()
    warm_copies()
    warm_encoding()
    warm_prediction()


def warm() -> None:
    with event.install_listener("numba:compile", _CompileElsewhere()):
        _use_each_kernel()


if __name__ == "__main__":
    _use_each_kernel()
