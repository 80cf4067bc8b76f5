"""Layers that the architectures share. Padding never affects their results."""
