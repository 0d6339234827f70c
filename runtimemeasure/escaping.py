"""Users' text, made safe to show."""

import re

# Control characters, line separators, overrides of the writing direction and lone surrogates.
# `str.isprintable` would also refuse the joiners and spaces that some scripts are written with.
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """One line that UTF-8 can hold and that no terminal obeys."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda match: match[0].encode("unicode_escape").decode(), text)
