"""Child processes that cannot outlive their parent.

A child's standard input is a two-way connection. The settings come through it, so that no secret
is on a command line, and it closes when the parent dies, however that happens.
"""

import importlib
import signal
import subprocess
import sys
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, Literal, TypeAlias

Link: TypeAlias = "Connection[Any, Any]"


class Child:
    def __init__(self, role: Literal["worker", "trainer"], *arguments: object) -> None:
        """Runs `main(link, *arguments)` of the module of that name, in a new interpreter."""
        self.link, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, role]
            self.process = subprocess.Popen(command, stdin=theirs.fileno())
        self.link.send(arguments)

    def stop(self, patience: float = 0) -> int:
        """Hang up, and kill it if it has not gone in time. Returns its exit status."""
        self.link.close()
        try:
            return self.process.wait(patience)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches all; the parent stops us in order
    link = Connection(0)
    importlib.import_module(f"fernery.service.{sys.argv[1]}").main(link, *link.recv())
