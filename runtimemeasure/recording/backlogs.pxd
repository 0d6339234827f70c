cimport cython
from runtimemeasure cimport native
from runtimemeasure.backends.clock cimport Clock
from runtimemeasure.core.runs cimport Run

cdef Py_ssize_t _MOST_RUNS, _MOST_MISSES, _SUSPECT_BACKLOG

cdef class RunReader:
    cdef bint read(self, Run run, bint ends_step) except -1

@cython.final
cdef class Backlog:
    cdef readonly Clock clock
    cdef readonly list runs
    cdef readonly Py_ssize_t first
    cdef Py_ssize_t size(self) except -1
    cdef trim(self)

@cython.final
cdef class Backlogs:
    cdef double _deadline
    cdef dict _by_clock
    cdef readonly Py_ssize_t size
    @cython.locals(backlog=Backlog)
    cdef add(self, Run run, Clock clock)
    @cython.locals(backlog=Backlog, allowance=Py_ssize_t, misses=Py_ssize_t)
    cdef bint drain(self, RunReader reader, bint everything, Run newest) except -1
    @cython.locals(backlog=Backlog)
    cdef _drain_abreast(self, RunReader reader)
    @cython.locals(run=Run, following=Run)
    cdef Py_ssize_t _drain(
        self, RunReader reader, Backlog backlog, Py_ssize_t allowance, Run newest, bint thorough
    ) except -1
    @cython.locals(backlog=Backlog)
    cpdef remove(self, is_unwanted)

cdef bint _can_be_overtaken(Run run) except -1
