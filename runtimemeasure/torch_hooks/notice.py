"""The report's sentence on the timers that torch.compile left out."""

from __future__ import annotations

import weakref

from runtimemeasure.manager import RuntimeMeasurementsManager

_MOST_NAMES = 30

_names: weakref.WeakKeyDictionary[RuntimeMeasurementsManager, dict[str, None]] = weakref.WeakKeyDictionary()


def note(manager: RuntimeMeasurementsManager, label: str) -> None:
    """Say in the report that something recorded nothing."""
    names = _names.setdefault(manager, {})
    if label in names or len(names) > _MOST_NAMES:
        return
    names[label] = None
    listed = ", ".join(sorted(list(names)[:_MOST_NAMES])) + (" and more" if len(names) > _MOST_NAMES else "")
    manager._recorder.notices["torch.compile"] = (
        f"Inside torch.compile, these compile to nothing and record nothing: {listed}. To see inside, "
        "use configure(kernels=True), or put torch.compiler.disable on the timed function."
    )
