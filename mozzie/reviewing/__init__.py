"""Chooses photos for an expert to label, and writes the page on which they do."""
