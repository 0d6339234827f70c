"""Figures as short ASCII text. A figure that is absent (NaN) is a dash."""

from __future__ import annotations

import math

ABSENT = "-"
BYTES = "B"

_PREFIXES = ((1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))
# Seconds are padded, so that the digits of a column line up.
_TIME_UNITS = ((1e3, "s "), (1.0, "ms"), (1e-3, "us"), (1e-6, "ns"))
# Three digits of anything from here up read as 1.00, so it belongs to the next unit.
_ROUNDS_TO_ONE = 0.9995


def duration(ms: float) -> str:
    if math.isnan(ms):
        return ABSENT
    for size, unit in _TIME_UNITS:
        if ms >= size * _ROUNDS_TO_ONE:
            return f"{_three_digits(ms / size)} {unit}"
    return "0 ns"


def bare_duration(ms: float) -> str:
    """For a sentence or a label, without a column's padding."""
    return duration(ms).rstrip()


def whole(count: float) -> str:
    return f"{count:,}"


def number(value: float) -> str:
    if math.isnan(value):
        return ABSENT
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(fraction: float) -> str:
    if math.isnan(fraction):
        return ABSENT
    return f"{fraction:.0%}" if fraction >= _ROUNDS_TO_ONE else f"{fraction:.1%}"


def ratio(value: float) -> str:
    return ABSENT if math.isnan(value) else f"{value:.2f}x"


def amount(value: float, unit: str | None) -> str:
    """Such as "1.60 MB" or "8.00 M cells"."""
    if math.isnan(value):
        return ABSENT
    size, prefix = next((p for p in _PREFIXES if abs(value) >= p[0] * _ROUNDS_TO_ONE), (1, ""))
    digits = _three_digits(value / size) if prefix else number(value)
    words = [digits, prefix + BYTES] if unit == BYTES else [digits, prefix, unit]
    return " ".join(filter(None, words))


def rate(per_second: float, unit: str | None) -> str:
    return ABSENT if math.isnan(per_second) else f"{amount(per_second, unit)}/s"


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 * _ROUNDS_TO_ONE else f"{value:#.3g}"
