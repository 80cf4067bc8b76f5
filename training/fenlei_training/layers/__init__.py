"""Layers that the architectures share. None lets padding take part."""
