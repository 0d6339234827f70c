cimport cython
from runtimemeasure cimport checks, native
from runtimemeasure.backends.clock cimport Clock
from runtimemeasure.backends.registry cimport Backend
from runtimemeasure.core cimport frames
from runtimemeasure.core.lanes cimport Lane, Lanes
from runtimemeasure.core.pairing cimport BlindSkips
from runtimemeasure.core.paths cimport Node, Timer, Tree
from runtimemeasure.core.runs cimport Run, Step
from runtimemeasure.core.spans cimport Span

cdef Backend HOST, OPENCL
cdef object ONE, ZERO
cdef double _LONGEST_MS
cdef int _DEVICE_COST

@cython.freelist(16)
cdef class Stage:
    cdef readonly Run run
    cdef object frame
    cdef Span shared

@cython.final
cdef class Recorder:
    cdef public bint enabled, sitting_out, on, quiet, skipped, fence, verbose, timeline
    cdef public long long warmup_runs, warmup_steps, credit
    cdef public double due
    cdef public object nvtx, collect, capture
    cdef public Tree tree
    cdef public Step step
    cdef public dict doubts
    cdef readonly Lanes lanes
    cdef readonly list finished, ended_steps
    cdef readonly BlindSkips blind_skips
    cdef readonly object numbers
    cpdef void switch(self)
    @cython.locals(run=Run)
    cdef bint _is_quiet(self) except -1
    @cython.locals(span=Span, twin=Run)
    cdef void start(self, name, Backend backend, target, bint numbered, Stage stage)
    cdef void _classify(self, Run run)
    cdef void _mark_start(self, Run run, Span span, Stage stage)
    cdef void _skip(self, Lane lane, name, Backend backend, target, bint scoped)
    @cython.locals(run=Run)
    cdef void stop_named(self, name, Backend backend, target, calls, quantity)
    cdef Run _match(self, Lane lane, name, Backend backend, target)
    @cython.locals(lane=Lane, now=double)
    cpdef void stop(self, Run run, Stage next_stage)
    cdef double _mark_stop(self, Run run, Span span, Stage next_stage) except? -1
    cdef void _part_from_later_runs(self, Run run, Lane lane)
    cdef void spend(self, int cost, double now, Run newest)
    cdef void add_sample(self, name, duration_ms, quantity)
    @cython.locals(clock=Clock)
    cpdef Run add_event(self, name, event, queue, quantity)
    cdef Run _parent_of_whole_run(self)
    cdef Run _whole_run(self, Run parent, name, Backend backend, Span span, quantity)

@cython.locals(clock=Clock)
cdef Span _span_on(name, Backend backend, target, Stage stage)
