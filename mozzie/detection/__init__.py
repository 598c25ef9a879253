"""Finds animals in pictures, and prepares what detectors learn from. No torch."""
