cimport cython
from runtimemeasure cimport native
from runtimemeasure.core.places cimport Place
from runtimemeasure.core.recorder cimport Recorder
from runtimemeasure.core.runs cimport Run, Step
from runtimemeasure.recording.book cimport Book
from runtimemeasure.recording.device_runs cimport DeviceRuns
from runtimemeasure.recording.holds cimport Holds
from runtimemeasure.recording.journal cimport Journal
from runtimemeasure.recording.listener cimport Listener
from runtimemeasure.recording.pacing cimport Pace

cdef bint IS_COMPILED
cdef double inf, _MANY_LANES

cdef class Collector:
    cdef readonly Recorder recorder
    cdef readonly object lock
    cdef readonly Book book
    cdef readonly Pace pace
    cdef readonly Holds holds
    cdef readonly DeviceRuns devices
    cdef readonly list sources, listeners
    cdef public tuple after_stop
    cdef public bint busy
    cdef double _period_s
    cdef list _late_run
    cpdef collect_some(self, Run newest)
    @cython.locals(listener=Listener)
    cpdef _collect(self, bint everything, Run newest)
    @cython.locals(run=Run, step=Step, journal=Journal, is_over=cython.bint)
    cdef _take_finished(self)
    cdef _log(self, Step step)
    cdef bint count_late(self, Run run, Place place) except -1
