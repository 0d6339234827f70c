cimport cython
from runtimemeasure cimport native
from runtimemeasure.core.recorder cimport Recorder
from runtimemeasure.core.runs cimport Run, Step
from runtimemeasure.core.spans cimport Span
from runtimemeasure.recording.backlogs cimport Backlogs, Reader
from runtimemeasure.recording.book cimport Book
from runtimemeasure.recording.journal cimport Journal
from runtimemeasure.recording.listener cimport Listener
from runtimemeasure.recording.pacing cimport Pace

cdef bint IS_COMPILED
cdef object CUDA
cdef double inf, _MANY_LANES
cdef Py_ssize_t _MOST_SPENT

cdef class Collector(Reader):
    cdef readonly Recorder recorder
    cdef readonly object lock
    cdef public Book book
    cdef readonly Backlogs backlogs
    cdef readonly list sources, listeners
    cdef public tuple after_stop
    cdef readonly dict held_steps
    cdef readonly long long closed, measured
    cdef public bint busy
    cdef readonly Pace pace
    cdef double _settled, _period_s
    cdef list _spent
    cpdef collect_some(self, Run newest)
    @cython.locals(listener=Listener)
    cpdef _collect(self, bint everything, Run newest)
    cdef _place_in_time(self, Run run, Span span, double began, double whole_ms, Step step)
    cpdef stretch(self, Step step, double began, double ended, double queued_at)
    @cython.locals(run=Run, step=Step, journal=Journal, is_over=cython.bint)
    cdef _take_finished(self)
    @cython.locals(run=Run, latest=cython.longlong)
    cdef _hold_out_of_order(self, list runs)
    cpdef hold(self, Run run)
    cpdef let_go(self, Run run)
    cdef _take(self, Run run)
    cdef bint read(self, Run run, bint ends_step) except -1
    cpdef finish(self, Run run)
    cdef _log(self, Step step)

cdef _count_in_parent(Run run, Run parent, Span around)
