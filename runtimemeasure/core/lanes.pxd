cimport cython
from runtimemeasure cimport native
from runtimemeasure.core.paths cimport Node, Timer
from runtimemeasure.core.runs cimport Run
from runtimemeasure.core.spans cimport Span

@cython.final
cdef class Lane:
    cdef readonly object owner, track, skipped
    cdef readonly bint is_task
    cdef readonly Run base, top, published
    cdef public long long starts, pauses
    cdef public object sponsor
    cdef object context
    cdef unsigned long thread
    cpdef Run innermost(self)
    cdef Run latest_of(self, Timer timer)
    cdef Run twin(self, Run run, Span span, bint scoped, frame)
    cpdef list open_runs(self)
    @cython.locals(run=Run)
    cpdef Py_ssize_t depth(self, Run below=*) except -1

cpdef bint is_on_clock(Run run, Span span) except -1

@cython.final
cdef class Lanes:
    cdef object _root, _drop, _published
    cdef readonly dict all
    cdef Lane _latest
    cdef Py_ssize_t _sweep_at
    @cython.locals(lane=Lane)
    cpdef Lane current(self)
    cdef void publish(self, Lane lane)
    @cython.locals(lane=Lane)
    cpdef list open_runs(self)
