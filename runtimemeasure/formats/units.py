"""The name under which the commands import a duration's text."""

from runtimemeasure.results.units import bare_duration

__all__ = ["bare_duration"]
