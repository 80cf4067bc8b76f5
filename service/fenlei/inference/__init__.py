"""Runs a model's graphs, and turns their outputs into labels and explanations."""
