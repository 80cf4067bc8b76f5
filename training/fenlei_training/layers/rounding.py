"""Quantizes a table to int8 by row, so that the weights file holds each value in one byte."""

import numpy as np

from fenlei.inference.engine import Floats


def row_steps(table: Floats) -> Floats:
    """Return each row's scale: the smallest power of two that brings its values within ±127."""
    largest = np.abs(table).max(1, keepdims=True)
    # Every weight is stored as float16, whose smallest positive value is 2**-24.
    steps: Floats = np.exp2(np.ceil(np.log2((largest / 127).clip(2.0**-24)))).astype(np.float32)
    return steps


def round_rows(table: Floats) -> Floats:
    steps = row_steps(table)
    return (np.round(table / steps) * steps).astype(np.float32)
