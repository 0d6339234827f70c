cimport cython
from runtimemeasure.core.runs cimport Run

@cython.final
cdef class Tally:
    cdef double total_ms, host_ms, covered_ms, extra_calls, quantity
    cdef public bint spoilt
    cdef void clear(self) noexcept
    cdef void add_run(self, Run run, double extra_calls) noexcept
    cpdef Tally add(self, Tally other)
    cpdef object sums(self, double total_ms, long long runs, bint on_host)

cdef object _new_tuple
cdef object _whole_if_it_is(double amount)
