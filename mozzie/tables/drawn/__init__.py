"""Boxes as annotation tools save them: a reader per format, and one way from their shapes to a table."""
