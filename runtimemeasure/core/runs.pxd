cimport cython
from runtimemeasure.core.paths cimport Node
from runtimemeasure.core.spans cimport Span

@cython.freelist(8)
cdef class Interval:
    cdef public object lane
    cdef public double started, stopped, paused_at, paused_s
    cpdef void set_paused(self, bint paused, double now)
    cpdef double elapsed_ms(self, double now) noexcept

@cython.final
cdef class Step(Interval):
    cdef public long long serial, number, weight, pending
    cdef public bint measured, warmup, cancelled
    cdef public double device_ended
    cdef public dict holds
    cdef Step prepare(self, lane, long long serial, long long number, double now)

@cython.final
cdef class Run(Interval):
    cdef public Node node
    cdef public Step step
    cdef public Span span
    cdef public Run below, parent, detour
    cdef public object cause, nvtx_range, frame
    cdef public list overlapping
    cdef public long long number, order
    cdef public double calls, quantity, host_ms, overlap_ms, covered_ms
    cdef public bint warmup, open, scoped, repeat, stranded, contested, doubted, taken, held, counted
    cpdef Run prepare(self, lane, Node node, Step step, Span span)
    cpdef Node place_for_children(self)
    cdef void overlap_with(self, Run child)
    cdef bint is_set_aside(self) except -1
