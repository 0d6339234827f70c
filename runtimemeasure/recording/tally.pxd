cimport cython
from runtimemeasure.recording.series cimport Series

@cython.final
cdef class Tally:
    cdef Series series
    cdef double total_ms, host_ms, covered_ms, calls, quantity
    cdef public bint spoilt
    cdef void clear(self) noexcept
    cdef void add(self, double ms, double host_ms, double covered_ms, double calls, double quantity, Py_ssize_t batch)
