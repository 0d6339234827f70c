"""The whole report as strict JSON, and back. docs/formats.md describes the format.

The standard library handles the text, because msgspec's parser refuses a byte order mark and a name with a
lone surrogate, as `os.listdir` can give. msgspec checks the values against the schema.
"""

from __future__ import annotations

import json
from base64 import b64encode
from typing import NoReturn, TextIO

import msgspec

from runtimemeasure.errors import TimerError
from runtimemeasure.formats.schema import StoredReport
from runtimemeasure.results.metadata import MAX_DEPTH
from runtimemeasure.results.report import ReportData

FORMAT = "runtimemeasure.report"
# Version 1 lacks the schema's fields that have a default, and is otherwise the same.
VERSION = 2
MAX_BYTES = 1 << 30


def write(report: ReportData, file: TextIO) -> None:
    try:
        document = {"format": FORMAT, "version": VERSION, **StoredReport.dump(report)}
        msgspec.convert(document, StoredReport)  # A value of a wrong type or size must not replace a file.
        text = json.dumps(
            document, allow_nan=False, check_circular=False, separators=(",", ":"), default=_as_text
        )
    except (TypeError, ValueError, msgspec.ValidationError) as error:
        raise TimerError(f"JSON cannot store it ({error}).") from error
    check_size(len(text) + 1)
    file.writelines((text, "\n"))


def _as_text(array: bytes) -> str:
    """Base64, which is half the size of decimals and loads many times faster."""
    return b64encode(array).decode()


def parse(text: str | bytes) -> ReportData:
    """The report in a JSON text. An error gives the cause, and leaves naming the file to the caller."""
    document = _decode(text)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise TimerError("it is JSON, but not a report saved by runtimemeasure.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise TimerError("it has no valid format version.")
    if version > VERSION:
        raise TimerError(f"its format version is {version}, newer than {VERSION}. Upgrade runtimemeasure.")
    try:
        return msgspec.convert(document, StoredReport).load()
    except (msgspec.ValidationError, ValueError) as error:
        raise TimerError(f"{error}.") from None


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise TimerError(f"its {size:,} bytes are more than the limit of {MAX_BYTES:,}.")


def _decode(text: str | bytes) -> object:
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise TimerError(f"it is nested deeper than the limit of {MAX_DEPTH} levels.") from None
    except UnicodeDecodeError:
        raise TimerError("it is not UTF-8 text. If it is compressed, as by gzip, unpack it first.") from None
    except ValueError as error:
        raise TimerError(f"it is cut short, or is not JSON ({error}).") from error


def _refuse_constant(name: str) -> NoReturn:
    raise TimerError(f"{name} is not a JSON number.")
