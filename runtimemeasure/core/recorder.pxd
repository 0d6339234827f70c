cimport cython
from runtimemeasure cimport checks, native
from runtimemeasure.backends.registry cimport Backend
from runtimemeasure.core cimport frames, overlaps, spans
from runtimemeasure.core.lanes cimport Lane, Lanes
from runtimemeasure.core.pairing cimport BlindSkips
from runtimemeasure.core.paths cimport Node, Timer, Tree
from runtimemeasure.core.places cimport Place
from runtimemeasure.core.runs cimport Run, Step
from runtimemeasure.core.spans cimport Span

cdef Backend CUDA, HOST
cdef object ONE, ZERO, _JAX
cdef dict _modules
cdef long long _MOST_SPARES, _UNKNOWN_MOVE
cdef double _HOST_COST_S, _DEVICE_COST_S

@cython.final
cdef class Recorder:
    cdef public bint enabled, sitting_out, on, quiet, skipped, fence, verbose, timeline, has_rules
    cdef public long long warmup_runs, warmup_steps
    cdef public double due, commands_seen_from, commands_seen_until, commands_waiting_from
    cdef public object owner, nvtx, collect, capture
    cdef public Tree tree
    cdef public Step step
    cdef public dict doubts, notices
    cdef dict _nvtx_ranges
    cdef readonly Lanes lanes
    cdef readonly list finished, queued, ended_steps, followers
    cdef readonly BlindSkips blind_skips
    cdef Run _spare
    cdef object _moves
    cdef dict _reset_at
    cpdef Place place_of(self, Lane lane)
    cpdef bint was_reset_since(self, Place place, Timer timer) except -1
    cpdef bint is_for_later(self, Backend backend, target) except -1
    cdef Place place_of_command
    cpdef Py_ssize_t moved(self, Lane lane, Run run) except -1
    cdef _note_move_after(self, Run run)
    cdef Run new_run(self)
    @cython.locals(run=Run)
    cdef recycle(self, list runs)
    cpdef switch(self)
    @cython.locals(run=Run)
    cdef bint _is_quiet(self) except -1
    @cython.locals(below=Run, parent=Run, namesake=Run, node=Node, is_off=bint)
    cdef start(self, name, Backend backend, target, bint numbered, Run run)
    @cython.locals(node=Node)
    cdef Node node_for(self, Run parent, name, Backend backend)
    @cython.locals(twin=Run)
    cdef _apply_rules(self, Run run, Lane lane, bint has_namesake)
    cdef serve_warmup(self, Run run)
    @cython.locals(parent=Run)
    cdef _repeat(self, Run run, Lane lane)
    @cython.locals(span=Span)
    cdef _mark_start(self, Run run)
    cdef _skip(self, Lane lane, name, Backend backend, target, bint scoped)
    @cython.locals(run=Run)
    cdef stop_named(self, name, Backend backend, target, calls, quantity)
    cdef Run _match(self, name, Backend backend, target)
    @cython.locals(lane=Lane, now=double, cost_s=double, waiting=list)
    cpdef stop(self, Run run, Run next_stage)
    cdef _close_details(self, Run run, Run next_stage)
    cdef hasten(self, Run stopped)
