"""Addresses of the SQLite files that MLflow and Optuna keep."""

from pathlib import Path

from sqlalchemy import URL


def sqlite_url(path: Path) -> str:
    """A % or ? in a folder's name would otherwise be read as part of the address."""
    return URL.create("sqlite", database=path.resolve().as_posix()).render_as_string()
