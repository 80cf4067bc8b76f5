"""Reading, writing and scoring users' tables."""
