"""Cascade: blend answers when it is sure, and other texts go on to a transformer."""
