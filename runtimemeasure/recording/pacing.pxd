cimport cython
from runtimemeasure.core.runs cimport Step
from runtimemeasure.recording.phases cimport StepLog

cdef Py_ssize_t _WAITING_LIMIT
cdef double LAG_S

@cython.final
cdef class Pace:
    cdef object _waiting, between_steps
    cdef readonly long long closed, measured, forgotten
    cdef double _reached, _owed_s, _owed_outside_s
    cdef bint _in_loop, _was_measured, _uses_device
    cdef long long _owed_steps
    cdef add(self, Step step, StepLog log, double moves_settled)
    @cython.locals(step=Step)
    cdef advance(self, StepLog log, double moves_settled)
    cdef bint is_waiting(self) except -1
    cdef _pass(self, Step step, StepLog log)
