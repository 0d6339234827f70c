cimport cython
from runtimemeasure cimport native
from runtimemeasure.core.paths cimport Node
from runtimemeasure.core.places cimport Place, Whereabouts
from runtimemeasure.core.runs cimport Run
from runtimemeasure.recording.boundaries cimport Boundaries, Stream
from runtimemeasure.recording.collector cimport Collector

cdef long long _COARSEST_TICKS_NS

@cython.final
cdef class Region:
    cdef tuple names
    cdef object stream_key, track
    cdef bint numbered, is_elsewhere
    cdef double extra_calls, quantity
    cdef Node _above, _node
    cdef Node node_under(self, Node above, Collector collector)

@cython.final
cdef class ReplayingDevice:
    cdef readonly Boundaries boundaries
    cdef readonly dict kinds, regions
    cdef long long read

@cython.final
cdef class Replays:
    cdef object __weakref__
    cdef Collector _collector
    cdef dict _logs, _devices
    cdef readonly object arrivals, _queueing
    cdef readonly double settled
    cdef readonly long long progress
    @cython.locals(
        device=ReplayingDevice, region=Region, stream=Stream, run=Run, entries="const long long[:, :]", first=cython.longlong,
        row=Py_ssize_t, offset_s=double, began=double,
    )
    cdef _count_all(self, arrival)
    @cython.locals(region=Region)
    cdef _count_losses(self, ReplayingDevice device, dict losses)
    cdef _give_up_placing(self, Region region)
    @cython.locals(around=Run)
    cdef _count(self, Run run, Region region, Stream stream, double began)
