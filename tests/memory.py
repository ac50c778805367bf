"""How much memory a call takes, in Python's objects, numpy's arrays and those of kernels."""

import tracemalloc


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
