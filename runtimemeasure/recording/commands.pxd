cimport cython
from runtimemeasure cimport native
from runtimemeasure.core.paths cimport Node
from runtimemeasure.core.places cimport Place, Whereabouts
from runtimemeasure.core.runs cimport Run
from runtimemeasure.recording.collector cimport Collector

cdef long long CALL, FILL, KERNEL, _RECENT_NAMES, _SIGN, _BURST, _MOST_WAITING, _SHORTEST_BLOCKING_COPY_NS
cdef Py_ssize_t KIND, CORRELATION, START, END, STREAM, DETAIL, SIZE, THREAD
cdef object NO_TIMES

@cython.final
cdef class Move:
    cdef readonly object marker
    cdef readonly Place place
    cdef readonly long long thread

@cython.final
cdef class Named:
    cdef long long kind, detail, size
    cdef object name
    cdef Node node

@cython.final
cdef class Commands:
    cdef Collector _collector
    cdef object _session, _name_of, _moves, _inbox, _waiting
    cdef public bint shows
    cdef public unsigned long background
    cdef readonly long long progress
    cdef public double settled
    cdef dict _names, _tracks, _by_thread, _thread_of, _is_helper
    cdef Whereabouts _everyone
    cdef Place _place
    cdef list _recent
    cdef long long _place_thread, _origin_ns
    cdef double _origin_s
    cdef Py_ssize_t _count_until
    cdef long long[:, ::1] _records
    @cython.locals(row=Py_ssize_t, size=Py_ssize_t, correlation=cython.longlong, launched_ns=cython.longlong)
    cdef _count_all(self, long long[:, ::1] records, Py_ssize_t moves, long long until_ns, double polite_until)
    @cython.locals(own=Whereabouts)
    cdef _apply(self, Move move)
    @cython.locals(own=Whereabouts)
    cdef Place _place_for(self, long long thread)
    @cython.locals(
        around=Run, has_times=bint, kind=cython.longlong, start_ns=cython.longlong, end_ns=cython.longlong,
        thread=cython.longlong, stream=cython.longlong, detail=cython.longlong, size=cython.longlong,
    )
    cdef _count(self, Run run, Py_ssize_t row)
    @cython.locals(named=Named, slot=Py_ssize_t)
    cdef Named _named(self, long long kind, long long detail, long long size)
    cdef _show(self, Run run, Place place, Named named, long long stream)
