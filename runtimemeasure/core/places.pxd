cimport cython
from runtimemeasure cimport native
from runtimemeasure.core.paths cimport Node
from runtimemeasure.core.runs cimport Run, Step

@cython.final
cdef class Place:
    cdef readonly Run parent
    cdef readonly Node node
    cdef public Step step
    cdef readonly object lane
    cdef public bint is_on, is_paused, records
    cdef readonly long long serial
    cdef readonly double time
    cdef readonly list runs, clock_keys
    @cython.locals(run=Run)
    cdef Place prepare(self, lane, Run parent, Step step, bint is_on, long long serial)
    cpdef Place within(self, Place other, Node node)

@cython.final
cdef class Whereabouts:
    cdef readonly Place place
    cdef readonly bint is_certain
    cdef dict _inside
    cpdef move(self, Place place, bint counts=*)
    cpdef bint is_inside(self) except -1
