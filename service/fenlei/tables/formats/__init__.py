"""Each kind of file that a table is read from."""
