"""Checks of a data set: unreadable files, copies and confounding."""
