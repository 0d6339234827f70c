cimport cython
from runtimemeasure.core.runs cimport Step
from runtimemeasure.recording.series cimport Series

cdef Py_ssize_t _BATCH

@cython.final
cdef class StepLog:
    cdef public object origin
    cdef readonly Series durations
    cdef readonly long long seen, loop_steps
    cdef double outside_s, first_started, loop_started, ended
    cdef public double device_ended
    cdef add(self, Step step)
