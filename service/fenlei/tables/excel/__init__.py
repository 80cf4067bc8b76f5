"""Reads, writes and copies Excel workbooks."""
