"""Grouped splits, weighted sampling, augmentation and the DataModules."""
