"""Reads and writes users' files.

`reading.open_table` turns a file of any format into a `table.Table`, `labelled.take_labelled` takes
the texts and labels from that, and `writing` writes results.
"""
