"""Datasets, the registry and jobs, free of HTTP."""
