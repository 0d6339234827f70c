cimport cython
from runtimemeasure.core.recorder cimport Recorder
from runtimemeasure.core.runs cimport Run, Step
from runtimemeasure.core.spans cimport Span
from runtimemeasure.recording.backlogs cimport Backlogs, RunReader
from runtimemeasure.recording.book cimport Book
from runtimemeasure.recording.holds cimport Holds
from runtimemeasure.recording.pacing cimport Pace

cdef bint IS_COMPILED
cdef object CUDA
cdef Py_ssize_t _MOST_SPENT

cdef class DeviceRuns(RunReader):
    cdef Recorder _recorder
    cdef Book book
    cdef Holds _holds
    cdef Pace _pace
    cdef readonly Backlogs backlogs
    cdef double settled
    cdef list spent
    cdef take(self, Run run)
    cdef bint read(self, Run run, bint ends_step) except -1
    cdef _place_in_time(self, Run run, Span span, double began, double whole_ms, Step step)
    cpdef finish(self, Run run)

cdef _pass_up(Run run, Span span, Step step)
