"""The training loop, calibration and thresholds."""
