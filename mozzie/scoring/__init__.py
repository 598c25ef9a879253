"""Scores, intervals, tests and calibration, all from saved predictions."""

ALPHA = 0.05
