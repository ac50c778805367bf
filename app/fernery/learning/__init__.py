"""Recipes on the engine: descriptors, classifiers and evaluation protocols."""
