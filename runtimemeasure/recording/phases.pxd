cimport cython
from runtimemeasure.core.runs cimport Step
from runtimemeasure.recording.series cimport Series

cdef Py_ssize_t _BATCH

@cython.final
cdef class StepLog:
    cdef public object origin
    cdef readonly Series durations
    cdef readonly long long seen, measured, loop_steps
    cdef readonly double outside_s, first_started, loop_started, ended
    cdef public double device_ended
    cdef readonly Series whole_steps
    cdef readonly long long paced_steps
    cdef readonly double paced_s, paced_outside_s, slow_from_ms
    cdef readonly list slowest
    cdef long long _added, _passed
    cdef add_passed(self, Step step, Step own)
    cdef _add_whole(self, Step step)
    cdef add(self, Step step)
    cdef stretch(self, Step step, double began, double ended, double queued_at)
