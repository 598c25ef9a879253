"""Scores, intervals, tests and calibration, all from saved predictions."""
