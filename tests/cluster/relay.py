"""A loopback relay to one of the test servers, which a test can cut, slow down or stall."""

import socket
import threading
import time
from contextlib import contextmanager, suppress


class Relay:
    def __init__(self, server_port):
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._open = set()
        self._cut = False
        self.bytes_a_second = None
        self.swallows = lambda data: False
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def cut(self):
        self._cut = True
        self._hang_up(*self._open)
        yield
        self._cut = False

    def close(self):
        self._hang_up(self._listener, *self._open)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._server_port))
                self._open |= {near, far}
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and not self._cut:
                if self.bytes_a_second:
                    time.sleep(len(data) / self.bytes_a_second)
                if not self.swallows(data):
                    sink.sendall(data)
        self._hang_up(source, sink)

    def _hang_up(self, *ends):
        for end in ends:
            self._open.discard(end)
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
