"""Turns labelled rows into tokenized examples, vocabularies and batches."""
