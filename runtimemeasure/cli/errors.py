"""What the user sees when something goes wrong."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from runtimemeasure.errors import TimerError
from runtimemeasure.escaping import printable

BAD_INPUT = 2
# What a shell reports for a command that SIGINT or SIGPIPE ended.
INTERRUPTED, CLOSED_PIPE = 130, 141


def complain(message: str) -> None:
    print(f"runtimemeasure: {printable(message)}", file=sys.stderr)


def fail(message: str) -> NoReturn:
    complain(message)
    raise SystemExit(BAD_INPUT)


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with one line, or none, in place of a traceback. Not for use around the user's program."""
    try:
        yield
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(CLOSED_PIPE) from None
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
    except (TimerError, OSError) as error:
        fail(str(error))
    except MemoryError:
        fail("Out of memory.")
    except Exception:
        # Left to Python, a bug would end with status 1, which `compare` keeps for a regression.
        traceback.print_exc()
        raise SystemExit(BAD_INPUT) from None
