cimport cython
from runtimemeasure cimport native

cdef double _COMPARE_EVERY_S

@cython.final
cdef class Device:
    cdef readonly object name
    cdef public bint marks_with_fills, events_know_their_queue
    cdef readonly double tick_ns
    cdef object _enqueue_marker, _origin, _by_marks, _by_commands, _rate
    cdef double _marks_compared_at, _commands_compared_at, _commands_end_ns
    cdef double _mark_offset_ns, _command_offset_ns, _best_command_offset_ns
    cpdef marker(self, queue)
    @cython.locals(ticks=double)
    cdef double _ns(self, stamp) except? -1
    cdef double mark_time(self, mark, stamp, double queued_after) except? -1
    @cython.locals(began_ns=double, ended_ns=double, idle_ns=double)
    cdef double command_time(self, event, began, ended, double queued_before) except? -1
