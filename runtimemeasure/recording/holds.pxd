cimport cython
from runtimemeasure.core.runs cimport Run, Step

@cython.final
cdef class Holds:
    cdef dict _steps
    cdef readonly long long closed, measured
    cdef close(self, Step step)
    @cython.locals(run=Run, latest=cython.longlong)
    cdef hold_out_of_order(self, list runs)
    cdef hold(self, Run run)
    cpdef let_go(self, Run run)
    cdef bint is_empty(self) except -1
