cimport cython
from runtimemeasure.core.paths cimport Node
from runtimemeasure.core.spans cimport Span

@cython.final
cdef class Run:
    cdef public Node node
    cdef public Step step
    cdef public Span span
    cdef public Run below, parent, detour
    cdef public object lane, cause, frame
    cdef public double started, stopped, ms, covered_ms
    cdef public double host_ms, extra_calls, quantity, paused_at, paused_s, overlap_ms
    cdef public long long number
    cdef public bint open, scoped, held, taken, counted, detailed, warmup, repeat, stranded, contested, doubted
    cpdef double elapsed_ms(self, double now) noexcept
    cdef set_paused(self, bint paused, double now)
    cpdef Node place_for_children(self)
    cdef overlap_with(self, Run child)
    cdef bint is_set_aside(self) except -1

@cython.final
cdef class Step:
    cdef public Run run
    cdef public dict holds
    cdef public long long serial, number, weight, pending
    cdef public bint measured, warmup, cancelled
    cdef public double device_ended
