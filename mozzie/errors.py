"""Errors that reach the user as one message."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(Exception):
    """A fault in the input or the call. The command line prints it and exits with status 2."""


class NoFrameRateError(InputError):
    """Speeds cannot be measured in a video, which rules out the models of movement only."""


class StudyError(Exception):
    """A fit or an export's check failed. The command line prints it and exits with status 1."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the nearest of `known`; empty if none is near."""
    folded = {each.casefold(): each for each in known}
    nearest = get_close_matches(name.casefold(), folded, n=1, cutoff=0.5)
    return f" Did you mean '{folded[nearest[0]]}'?" if nearest else ""


@contextmanager
def utf8_names() -> Iterator[None]:
    """Python keeps a file name's stray bytes as surrogates, which no table or database can hold."""
    try:
        yield
    except UnicodeEncodeError as error:
        if error.encoding != "utf-8":
            raise
        raise InputError(f"The name {escaped(error.object)} is not UTF-8. Rename that file or folder.") from error


def escaped(text: str) -> str:
    """With a file name's stray bytes spelled out."""
    return text.encode(errors="backslashreplace").decode()
