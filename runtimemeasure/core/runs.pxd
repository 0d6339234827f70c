cimport cython
from runtimemeasure.core.paths cimport Node
from runtimemeasure.core.spans cimport Span

@cython.final
cdef class Run:
    cdef public Node node
    cdef public object lane
    cdef public Run below, parent
    cdef public Step step
    cdef public double started, stopped, ms, covered_ms
    cdef public bint open, scoped, held, taken, counted, placed, detailed
    cdef public bint numbered, warmup, repeat, stranded, contested, doubted, helped
    cdef public double host_ms, extra_calls, quantity, paused_at, paused_s, overlap_ms, warmup_ms
    cdef public long long last_move
    cdef public Py_ssize_t stage
    cdef public Span span
    cdef public Run detour
    cdef public object cause, frame
    cdef void clear(self) noexcept
    cdef bint is_reusable(self) noexcept
    cpdef double began(self) noexcept
    cpdef double elapsed_ms(self, double now) noexcept
    cdef set_paused(self, bint paused, double now)
    cpdef Node place_for_children(self)
    cdef overlap_with(self, Run child)
    cdef bint is_set_aside(self) except -1

@cython.freelist(256)
@cython.final
cdef class Step:
    cdef public Run run
    cdef public dict holds, times, device_ms
    cdef public long long serial, number, weight, pending, last_move, paced_steps
    cdef public bint measured, warmup, cancelled, follows_gap, forgotten, is_whole, is_ordinary
    cdef public double device_began, first_lag_s, device_ended, ms, reached, paced_s, paced_outside_s
