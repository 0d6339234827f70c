cimport cython
from runtimemeasure.backends.clock cimport Clock
from runtimemeasure.core.runs cimport Run

@cython.final
cdef class Backlogs:
    cdef object _read, _by_clock
    cdef readonly Py_ssize_t size
    cdef add(self, Run run, Clock clock)
    cdef bint drain(self, bint everything, Run newest) except -1
    @cython.locals(run=Run, following=Run)
    cdef Py_ssize_t _drain(self, Clock clock, backlog, Py_ssize_t allowance, Run newest, bint thorough) except -1

cdef bint _can_be_overtaken(Run run) except -1
