cimport cython
from runtimemeasure.core.paths cimport Node, Timer, Tree
from runtimemeasure.core.places cimport Place
from runtimemeasure.core.runs cimport Run, Step
from runtimemeasure.recording.coverage cimport Coverage
from runtimemeasure.recording.journal cimport Journal
from runtimemeasure.recording.per_step cimport PerStep
from runtimemeasure.recording.phases cimport StepLog
from runtimemeasure.recording.series cimport Numbered, Series
from runtimemeasure.recording.tally cimport Tally
from runtimemeasure.recording.timeline cimport TimelineRecorder

cdef double inf, nan
cdef Py_ssize_t _TALLIED, _IN_STEP, _IN_NAMES_STEP, _NUMBERED

@cython.final
cdef class Account:
    cdef public list ledgers
    cdef public PerStep per_step
    cdef public Coverage busy
    cdef public long long steps_before
    @cython.locals(ledger=Ledger)
    cpdef clear(self, long long steps_before)

@cython.final
cdef class Ledger:
    cdef readonly Node node
    cdef readonly Account account
    cdef readonly Py_ssize_t index
    cdef readonly Series series
    cdef readonly Tally tally
    cdef public PerStep per_step
    cdef readonly Numbered numbered
    cdef readonly dict drops
    cdef readonly Coverage busy
    cdef public object lags
    cdef readonly double unsteady_ms
    cdef readonly long long warmup_count
    cdef readonly double first_ms, last_ms, first_started, last_stopped
    cdef clear(self)

@cython.final
cdef class Book:
    cdef readonly Tree tree
    cdef readonly StepLog log
    cdef public long long steps_before, late_steps_before, closed, late_closed
    cdef readonly Coverage busy, busy_in_steps
    cdef readonly dict accounts
    cdef readonly list ledgers
    cdef public TimelineRecorder timeline
    cdef public bint verbose, missed_commands
    cdef public list journals
    cdef public double covers_from
    cdef public dict unwarned
    cdef public set warned
    cdef Py_ssize_t _batch
    @cython.locals(account=Account)
    cdef clear(self, StepLog log)
    @cython.locals(ledger=Ledger)
    cdef Py_ssize_t paths_with_runs(self) except -1
    cpdef Ledger ledger_of(self, Node node)
    @cython.locals(ledger=Ledger, run=Run, is_told=cython.bint)
    cpdef count(self, list runs)
    cdef Ledger _ledger_for(self, Run run)
    cdef bint _leaves_out(self, Run run, Ledger ledger) except -1
    cdef _count_details(self, Run run, Ledger ledger)
    @cython.locals(journal=Journal)
    cdef _tell(self, Run run, Ledger ledger, double numbered_ms)
    @cython.locals(journal=Journal)
    cpdef probe(self, Run run, double start_s, double stop_s, bint was_busy, double ms, runs)
    @cython.locals(journal=Journal)
    cpdef lose(self, Ledger ledger, count, cause)
    cdef _lose(self, Ledger ledger, count, cause)
    @cython.locals(ledger=Ledger)
    cpdef place(self, Run run, track, double began, double ms)
    @cython.locals(ledger=Ledger, run=Run, account=Account, journal=Journal, is_sampled=bint)
    cpdef cover(self, Place place, double began, double ended)
    @cython.locals(ledger=Ledger, run=Run)
    cpdef miss_in_timers(self, Place place)
    @cython.locals(journal=Journal)
    cpdef forget(self, Node node)

cdef bint _is_left_out(Run run) except -1
cdef Coverage _covering(Coverage coverage, double began, double ended, bint is_partial)
