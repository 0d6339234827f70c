cimport cython
from runtimemeasure.core.runs cimport Step
from runtimemeasure.recording.phases cimport StepLog

cdef Py_ssize_t _WAITING_LIMIT
cdef double LAG_S

@cython.final
cdef class Pace:
    cdef readonly object waiting, between_steps
    cdef readonly long long closed, measured, forgotten
    cdef double _reached, _owed_s, _owed_outside_s
    cdef bint _in_loop, _was_measured, _uses_device, _is_anchored
    cdef long long _owed_steps
    cdef add(self, Step step, StepLog log, double moves_settled)
    @cython.locals(step=Step)
    cdef advance(self, StepLog log, double moves_settled)
    cdef _pass(self, Step step, StepLog log)
    @cython.locals(paused_s=double, steps=cython.longlong, in_loop=bint, was_anchored=bint)
    cdef _measure(self, Step step)

cdef double _idle_pause_s(Step step, double start, double end) except? -1
