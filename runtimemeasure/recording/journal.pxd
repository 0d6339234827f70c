cimport cython
from runtimemeasure.core.paths cimport Node
from runtimemeasure.core.places cimport Place
from runtimemeasure.core.runs cimport Run, Step

cdef Py_ssize_t _KEPT_LIMIT

@cython.freelist(1024)
@cython.no_gc
@cython.final
cdef class Counted:
    cdef Node node
    cdef object cause
    cdef double started, stopped, ms, host_ms, covered_ms, extra_calls, quantity, warmup_ms
    cdef bint in_step, numbered, warmup
    cdef copy_from(self, Run run, bint in_step)
    cdef copy_to(self, Run run)

@cython.final
cdef class Page:
    cdef long long serial
    cdef Step step
    cdef list runs, commands, probes
    cdef dict lost
    cdef Py_ssize_t position
    cdef bint missed_commands
    cdef bint is_step_of(self, Run run) noexcept
    cdef Py_ssize_t size(self) except -1

@cython.final
cdef class Journal:
    cdef readonly long long closed
    cdef long long _latest
    cdef bint follows_steps
    cdef readonly list ended
    cdef Page _latest_page
    cdef dict pages, parted
    cdef readonly Py_ssize_t size
    @cython.locals(step=Step)
    cdef note_ended(self, list steps)
    cdef note_run(self, Run run)
    cpdef note_dropped(self, Run run, cause)
    cdef note_lost(self, Node node, count, cause)
    cdef note_command(self, Place place, double began, double ended)
    cdef note_probe(self, Run run, double start_s, double stop_s, bint was_busy, double ms, runs)
    @cython.locals(page=Page, serial=cython.longlong)
    cdef Page _page(self, Step step, double time)
    @cython.locals(page=Page)
    cdef discard(self, long long serial)
