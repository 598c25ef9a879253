"""Folds, studies, tracking, reports and export."""
