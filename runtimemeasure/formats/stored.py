"""How a result and its stored form turn into each other, field by field, by name."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

import msgspec
import numpy as np

_FORMS: dict[object, type[Stored]] = {}
_SCALARS = frozenset({str, int, float, bool, type(None)})


class Stored(msgspec.Struct, gc=False):
    """The stored form of the class `result`. A field that is null or missing takes that class's default."""

    result: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls) -> None:
        if "result" in vars(cls):
            _FORMS[cls.result] = cls

    @classmethod
    def dump(cls, result: Any, /, **given: Any) -> Any:
        """Its JSON values, with arrays as bytes. `given` has the fields that are not its attributes."""
        fields = {}
        for key in cls.__struct_fields__:
            if key in given:
                fields[key] = given[key]
            else:
                value = getattr(result, key)
                fields[key] = value if type(value) in _SCALARS and value == value else dump(value)
        return fields

    def load(self) -> Any:
        return type(self).result(**self.load_fields())

    def load_fields(self) -> dict[str, Any]:
        return {
            key: value if type(value) in _SCALARS else load(value)
            for key, value in msgspec.structs.asdict(self).items()
            if value is not None
        }


class StoredTuple(Stored):
    """A plain tuple, whose items have names in the file."""

    @classmethod
    def dump(cls, result: Any, /, **given: Any) -> Any:
        return dict(zip(cls.__struct_fields__, map(dump, result), strict=True))

    def load(self) -> Any:
        return tuple(map(load, msgspec.structs.astuple(self)))


def dump(value: Any) -> Any:
    if form := _FORMS.get(type(value)):
        return form.dump(value)
    if isinstance(value, tuple):
        return value and tuple(map(dump, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and math.isnan(value) else value


def load(value: Any) -> Any:
    if isinstance(value, Stored):
        return value.load()
    if isinstance(value, tuple):
        return value and tuple([math.nan if item is None else load(item) for item in value])
    return value
