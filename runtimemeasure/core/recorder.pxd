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
cdef double _HOST_COST_S, _DEVICE_COST_S

cdef class Stage:
    cdef readonly Run run
    cdef object frame
    cdef Span shared

@cython.final
cdef class Recorder:
    cdef public bint enabled, sitting_out, on, quiet, skipped, fence, verbose, timeline, has_rules
    cdef public long long warmup_runs, warmup_steps
    cdef public double due
    cdef public object nvtx, collect, capture
    cdef public Tree tree
    cdef public Step step
    cdef public dict doubts
    cdef dict _nvtx_ranges
    cdef readonly Lanes lanes
    cdef readonly list finished, queued, ended_steps
    cdef readonly BlindSkips blind_skips
    cdef readonly object numbers
    cpdef switch(self)
    @cython.locals(run=Run)
    cdef bint _is_quiet(self) except -1
    @cython.locals(below=Run, parent=Run, namesake=Run)
    cdef start(self, name, Backend backend, target, bint numbered, Stage stage)
    @cython.locals(node=Node)
    cdef Node _place(self, Run parent, name, Backend backend)
    @cython.locals(twin=Run)
    cdef _apply_rules(self, Run run, Lane lane, bint has_namesake)
    cdef _serve_warmup(self, Run run)
    @cython.locals(parent=Run)
    cdef _repeat(self, Run run, Lane lane)
    @cython.locals(span=Span)
    cdef _mark_start(self, Run run, Stage stage)
    cdef _skip(self, Lane lane, name, Backend backend, target, bint scoped)
    @cython.locals(run=Run)
    cdef stop_named(self, name, Backend backend, target, calls, quantity)
    cdef Run _match(self, name, Backend backend, target)
    @cython.locals(lane=Lane, now=double, cost_s=double, waiting=list)
    cpdef stop(self, Run run, Stage next_stage)
    cdef _close_details(self, Run run, Stage next_stage)
    cdef _part_from_later_runs(self, Run run, Lane lane)
    cdef hasten(self, double cost_s, Run stopped)
    cdef add_sample(self, name, duration_ms, quantity)
    @cython.locals(clock=Clock)
    cpdef Run add_event(self, name, event, queue, quantity)
    cdef Run _parent_of_whole_run(self)
    cdef Run _whole_run(self, Run parent, name, Backend backend, quantity)

@cython.locals(clock=Clock)
cdef Span _span_on(name, Backend backend, target, Stage stage)
