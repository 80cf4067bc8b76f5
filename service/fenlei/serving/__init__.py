"""Loads models and schedules the work of requests on them, with no knowledge of HTTP."""
