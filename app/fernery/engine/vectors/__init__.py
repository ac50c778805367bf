"""Quantizers: from the local feature vector at each position to a code."""
