cimport cython
from runtimemeasure.core.paths cimport Timer
from runtimemeasure.core.runs cimport Step
from runtimemeasure.recording.series cimport Series, Summaries
from runtimemeasure.recording.tally cimport Tally

@cython.final
cdef class PerStep:
    cdef Timer _timer
    cdef tuple _path
    cdef Step _step
    cdef readonly Tally tally
    cdef Tally _settled
    cdef dict _parked
    cdef Series _series
    cdef Py_ssize_t _sweep_at
    cdef long long _spoilt_steps
    cdef clear(self)
    cdef turn_to(self, Step step, long long closed, Py_ssize_t batch)
    cdef _sweep(self, long long closed, Py_ssize_t batch)
    cdef bint _settle(self, Step step, Tally tally, long long closed, Py_ssize_t batch) except -1
    cpdef PerStep copy(self, long long closed=*, bint with_settled=*, bint with_path=*)
    @cython.locals(now=PerStep)
    cpdef Tally read(self, long long closed, long long steps, Summaries summaries)
    cdef PerStep _settled_into(self, Series series, long long closed, bint with_path)
    cdef _take(self, Step step, Tally tally, long long closed)
    cpdef bint is_empty(self) except -1
