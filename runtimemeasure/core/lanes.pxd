cimport cython
from runtimemeasure cimport native
from runtimemeasure.core.paths cimport Node
from runtimemeasure.core.runs cimport Run
from runtimemeasure.core.spans cimport Span

@cython.final
cdef class Lane:
    cdef readonly object owner, track, skipped
    cdef readonly bint is_task
    cdef readonly Run base, top, published
    cdef public long long pauses
    cdef public object sponsor
    cdef object home
    @cython.locals(run=Run)
    cpdef Run innermost(self)
    cdef Run twin(self, Run start)
    cpdef list open_runs(self)
    @cython.locals(run=Run)
    cpdef Py_ssize_t depth(self, Run below=*) except -1

cdef bint _share_a_clock(Span first, Span second) except -1

@cython.final
cdef class Lanes:
    cdef object __weakref__
    cdef object _root, _drop, _published
    cdef readonly dict all
    cdef Lane latest
    cdef dict _by_thread
    cdef bint has_several
    cdef Py_ssize_t _sweep_at
    @cython.locals(lane=Lane)
    cpdef Lane current(self)
    cdef publish(self, Lane lane)
    @cython.locals(lane=Lane)
    cpdef list open_runs(self)
