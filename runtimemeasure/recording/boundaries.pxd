cimport cython
from runtimemeasure.core.places cimport Place, Whereabouts

@cython.final
cdef class Stream:
    cdef readonly object key, track, kind, waiting
    cdef public long long queued, passed, passed_order, passed_at_ns
    cdef readonly Whereabouts whereabouts
    cdef readonly bint is_likely

@cython.final
cdef class Boundaries:
    cdef readonly object log
    cdef readonly dict by_kind
    cdef dict _streams, _held, _chosen
    cdef long long _last_passed_ns
    cdef set _open
    cdef object _orders
    cdef Stream _fallback
    cdef readonly Place latest
    cdef readonly long long moves
    cdef list _candidates
    cdef Stream stream_of(self, captured_on, long long started_ns)
