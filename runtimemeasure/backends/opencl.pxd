cimport cython
from runtimemeasure.backends.clock cimport Clock
from runtimemeasure.backends.opencl_device cimport Device

cdef object _STATUS, _START, _END, _Event, _Queue, _pointer_of, _LOWEST_STAMP_NS
cdef double _MONTH_NS
cdef dict _clocks

cdef class EventClock(Clock):
    cdef Device _device
    cdef object _context
    cdef tuple _latest_command
    cdef readonly double placed_until
    cpdef object mark(self)
    @cython.locals(ticks=double, tick_ns=double)
    cpdef object between(self, start, stop)
    cpdef double host_time(self, start, stop, double queued_at) except? -1

cdef class QueueClock(EventClock):
    cdef object _queue, _fill_buffer
    cdef readonly bint in_order, profiles
    cpdef object mark(self)
    @cython.locals(latest=tuple)
    cpdef double host_time(self, start, stop, double queued_at) except? -1
    cpdef flush(self)
    cpdef bint ran(self, event) except -1

cdef QueueClock _queue_clock(queue)
