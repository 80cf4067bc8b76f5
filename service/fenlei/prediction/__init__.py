"""Runs whole files through a model."""
