"""Lending CUPTI buffers, and reading the records in those that it has returned.

CUPTI calls back from inside launches and from its own thread, where waiting for the interpreter's lock could
deadlock. So the callbacks only keep a table in C memory, and this module works only when it is compiled.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from runtimemeasure.backends.cuda import driver
from runtimemeasure.results.statistics import Integers

if TYPE_CHECKING:  # Cython reads these too.
    import cython
    from cython.cimports.cpython.time import time_ns
    from cython.cimports.libc.stdlib import free, malloc
    from cython.cimports.runtimemeasure.backends.cupti import signatures


# The columns of a record. `DETAIL` is a kernel's name, a copy's direction, a fill's value or a call's name.
# `SIZE` is a copy's bytes, or tells apart kernels of one name.
KIND, CORRELATION, START, END, STREAM, DETAIL, SIZE, THREAD = range(8)
COPY, FILL, KERNEL, PEER_COPY = 1, 2, 10, 22
CALL = 0
MARKER_CALL = "cuCtxGetApiVersion"

_BYTES = 1 << 18
_SHORTEST_RECORD = 64  # Of the kinds that are read.
# With this many out or unread, CUPTI drops records and counts them.
_MOST_LOANS = 512
# So many buffers are used again, as the pages of a new one cost more than its records.
_KEPT_LOANS = 24
_FREE, _LENT, _RETURNED = 0, 1, 2
_loans_used = 0
_ever_lent = 0
_MOST_CALLS = 8192
# CUPTI's number for the marker call, and the correlation id of the latest.
_MARKER = 296
_marked = -1
_calls_logged = _calls_lost = 0
# C memory, which the .pxd declares.
_lock: Any
_loans: Any
_calls: Any


def _thread() -> int:
    """Its native id, negated if Python does not know of it."""
    thread = cython.cast(cython.longlong, signatures.PyThread_get_thread_native_id())
    return thread if signatures.PyGILState_GetThisThreadState() else -thread  # type: ignore[no-any-return]


def _lend(address: Any, size: Any, most_records: Any) -> None:
    global _loans_used, _ever_lent
    address[0] = size[0] = most_records[0] = 0
    signatures.PyThread_acquire_lock(_lock, 1)
    index = 0
    while index < _MOST_LOANS and _loans[index].state != _FREE:
        index += 1
    memory = _loans[index].address if index < _MOST_LOANS else 0
    if index < _MOST_LOANS and not memory:
        # From malloc, since a profiler that takes CUPTI over may free it.
        memory = cython.cast(cython.size_t, malloc(_BYTES))
    if memory:
        address[0], size[0] = memory, _BYTES
        _loans[index].address, _loans[index].lent_ns, _loans[index].state = memory, time_ns(), _LENT
        _loans[index].thread = _thread()  # Each has buffers of its own.
        _loans_used, _ever_lent = max(_loans_used, index + 1), _ever_lent + 1
    signatures.PyThread_release_lock(_lock)


def _take_back(context: int, stream: int, address: int, size: int, filled: int) -> None:
    signatures.PyThread_acquire_lock(_lock, 1)
    for index in range(_loans_used):
        if _loans[index].state == _LENT and _loans[index].address == address:
            _loans[index].filled, _loans[index].state = filled, _RETURNED
    signatures.PyThread_release_lock(_lock)


def _log_call(unused: int, domain: int, function: int, call: Any) -> None:
    global _calls_logged, _calls_lost, _marked
    if function == _MARKER:
        _marked = call.correlation
        return
    if not call.is_exit:
        call.scratch[0] = time_ns()
        return
    signatures.PyThread_acquire_lock(_lock, 1)
    if _calls_logged < _MOST_CALLS:
        row = _calls[_calls_logged]
        row[0], row[1], row[2], row[3] = 0, call.correlation, call.scratch[0], time_ns()
        row[4], row[5], row[6], row[7] = 0, call.name, 0, _thread()
        _calls_logged += 1
    else:
        _calls_lost += 1
    signatures.PyThread_release_lock(_lock)


def _now_ns() -> int:
    return time_ns()  # type: ignore[no-any-return]


def start() -> tuple[int, int, int, int]:
    """Forget the buffers that another profiler took with it. Return the addresses of the callbacks."""
    global _lock, _ever_lent
    _lock = _lock if _lock else signatures.PyThread_allocate_lock()
    _ever_lent = 0
    read_calls()
    for index in range(_loans_used):
        if _loans[index].state == _LENT:
            _loans[index].address = 0
        _loans[index].state = _FREE
    return (
        cython.cast(cython.size_t, _lend),
        cython.cast(cython.size_t, _take_back),
        cython.cast(cython.size_t, _log_call),
        cython.cast(cython.size_t, _now_ns),
    )


def ever_lent() -> int:
    return _ever_lent


def correlation_now(marker: driver.Function) -> int:
    """The id that CUPTI gives a harmless call, or -1. The interpreter's lock keeps other markers out."""
    global _marked
    _marked = -1
    driver.ask(marker, 0)
    return _marked


def read_calls() -> tuple[Integers, int]:
    """The calls that have returned, as records, and how many more there was no room for."""
    global _calls_logged, _calls_lost
    rows = np.empty((_calls_logged + 64, 8), np.int64)
    view = rows
    signatures.PyThread_acquire_lock(_lock, 1)
    count = min(_calls_logged, view.shape[0])
    for index in range(8 * count):
        view[index // 8, index % 8] = _calls[index // 8][index % 8]
    lost, _calls_logged, _calls_lost = _calls_lost + _calls_logged - count, 0, 0
    signatures.PyThread_release_lock(_lock)
    return rows[:count], lost


def read(next_record: int) -> tuple[list[Integers], int]:
    """The records of each returned buffer, and the time before which every record has been returned."""
    until_ns, parts = time_ns(), []
    for index in range(_loans_used):
        signatures.PyThread_acquire_lock(_lock, 1)
        loan = _loans[index]
        signatures.PyThread_release_lock(_lock)
        if loan.state == _LENT:
            until_ns = min(until_ns, loan.lent_ns)
        elif loan.state == _RETURNED:
            rows = np.empty((loan.filled // _SHORTEST_RECORD + 1, 8), np.int64)
            count = _parse(next_record, loan.address, loan.filled, rows)
            rows[:count, THREAD] = loan.thread
            parts.append(rows[:count])
            if index >= _KEPT_LOANS:
                free(cython.cast(cython.p_void, loan.address))
                _loans[index].address = 0
            _loans[index].state = _FREE
    return parts, until_ns


def _parse(next_record: int, address: int, filled: int, rows: Any) -> int:
    """These fields lie at the same offsets in all the layouts of CUDA 12 and 13."""
    step = cython.cast(signatures.Stepping, next_record)
    record = count = 0
    while filled and not step(address, filled, cython.address(record)):
        halves, words = cython.cast(cython.p_uint, record), cython.cast(cython.p_longlong, record)
        kind = halves[0]
        if kind == 10:
            correlation, stream, detail = halves[23], halves[12], words[13]
            size = halves[1] >> 16 | halves[19] << 8  # Its registers and its static shared memory.
        elif kind in (1, 2, 22):
            correlation, stream, size = halves[15 if kind == 22 else 11], halves[10], words[1]
            detail = halves[1] if kind == 2 else halves[1] & 0xFF
        else:
            continue
        rows[count, 0], rows[count, 1], rows[count, 2], rows[count, 3] = kind, correlation, words[2], words[3]
        rows[count, 4], rows[count, 5], rows[count, 6] = stream, detail, size
        count += 1
    return count
