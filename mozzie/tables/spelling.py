"""When two spellings are the same name."""

import re
import unicodedata

# A dot or dash that belongs to a number (1.5, -3, 1-5) or ends a name (DENV-) carries meaning, and stays.
_SEPARATORS = re.compile(r"[\s_]|\.(?!\d)|-(?=\s*[^\W\d])|(?<=[^\W\d])-(?=\d)")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\u200b\u200e\u200f\u2060\ufeff\u00ad]")
_DASHES = dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2014\u2212"), "-")


def plain(name: str) -> str:
    """A key that ignores case, spaces and separators: `Blood-fed` and `blood fed` share one."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", tidy(name)).casefold().translate(_DASHES))


def tidy(text: str) -> str:
    """The same spelling without stray spaces."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def header_key(header: str) -> str:
    """A key that keeps only letters and digits, so that `Sex**` and `Specimen ID:` are found."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", header).casefold()))
