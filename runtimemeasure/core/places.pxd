cimport cython
from runtimemeasure cimport native
from runtimemeasure.core.paths cimport Node
from runtimemeasure.core.runs cimport Run, Step

@cython.final
cdef class Place:
    cdef readonly Run parent
    cdef readonly Node node
    cdef readonly Step step
    cdef readonly object lane
    cdef readonly bint records
    cdef readonly long long serial
    cdef readonly double time
    cdef readonly list runs, clock_keys
    @cython.locals(run=Run)
    cdef Place prepare(self, lane, Run parent, Step step, bint records, long long serial)

@cython.final
cdef class Whereabouts:
    cdef readonly Place place
    cdef readonly Node node
    cdef readonly Run parent
    cdef dict _inside
    cpdef move(self, Place place)
