"""Audits labels and compares architectures."""
