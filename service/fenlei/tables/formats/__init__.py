"""Reads each format of table, except for Excel's."""
