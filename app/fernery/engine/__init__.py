"""Kernels on numpy and numba alone: growing, encoding, pooling and SIFT."""
