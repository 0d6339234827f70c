cimport cython
from runtimemeasure cimport native
from runtimemeasure.backends.clock cimport Clock
from runtimemeasure.backends.registry cimport Backend

@cython.freelist(128)
@cython.final
cdef class Span:
    cdef public double began_at
    cdef public bint is_passed_up
    cdef public Clock clock
    cdef public object target, start, stop, place
    cdef public int probed
    cdef public bint was_busy
    cdef public double queued_at, covered_ms
    cdef readonly object _gaps
    cdef double _summed_ms
    cdef list overlaps
    cdef public long long stream_id
    cdef bint _has_own_commands
    cdef double _first_command, _last_command
    cpdef note_command(self, double began, double ended, long long stream_id)
    cdef bint _is_elsewhere(self) noexcept
    cdef object whole_ms(self)
    cpdef double began(self) except? -1
    cdef Span prepare(self, Clock clock, target)
    cdef open(self, bint fence, bint align)
    cdef close(self, bint fence)
    cdef Span starting_at(self, mark, double queued_at)
    cdef object without_gaps_ms(self, stop, double whole_ms)
    @cython.locals(child=Span)
    cdef double overlap_ms(self) except? -1
    cdef Span so_far(self)
    cpdef release(self)

@cython.locals(clock=Clock)
cdef Span span_on(name, Backend backend, target, Span shared)
