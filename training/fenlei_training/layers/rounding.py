"""Rounds a table so that the weights file can hold each value in one byte."""

import numpy as np

from fenlei.inference.engine import Floats


def row_steps(table: Floats) -> Floats:
    """For each row, the smallest power of two of which it holds at most 127."""
    largest = np.abs(table).max(1, keepdims=True)
    # Half width, to which every weight is rounded, has no smaller step.
    steps: Floats = np.exp2(np.ceil(np.log2((largest / 127).clip(2.0**-24)))).astype(np.float32)
    return steps


def round_rows(table: Floats) -> Floats:
    steps = row_steps(table)
    return (np.round(table / steps) * steps).astype(np.float32)
