"""What a report's metadata may hold. Setting, saving and loading all ask here, so they agree."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from runtimemeasure.errors import TimerError

MAX_DEPTH = 64


def checked_metadata(values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `values` as a saved file would give them back."""
    return {key: _checked(key, value) for key, value in values.items()}


def _plain_number(value: object) -> object:
    """The `default` of `json.dumps`, for NumPy's scalars."""
    if isinstance(value, np.floating):
        return float(value)
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    raise TypeError(f"it holds a {type(value).__name__}")


def _checked(key: str, value: object) -> Any:
    try:
        copy = json.loads(json.dumps(value, allow_nan=False, default=_plain_number))
        if _depth(copy) < MAX_DEPTH:
            return copy
    except RecursionError:
        pass
    except (TypeError, ValueError) as error:
        raise TimerError(
            f"Metadata {key!r} must be text, finite numbers, lists or dicts ({error})."
        ) from None
    raise TimerError(f"Metadata {key!r} is nested deeper than the limit of {MAX_DEPTH} levels.")


def _depth(value: object) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
