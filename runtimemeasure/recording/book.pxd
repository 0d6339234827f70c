cimport cython
from runtimemeasure.core.paths cimport Node, Timer, Tree
from runtimemeasure.core.runs cimport Run, Step
from runtimemeasure.recording.per_step cimport PerStep
from runtimemeasure.recording.phases cimport StepLog
from runtimemeasure.recording.series cimport Series
from runtimemeasure.recording.tally cimport Tally

@cython.final
cdef class Account:
    cdef public list ledgers
    cdef public PerStep per_step
    cdef public long long steps_before

@cython.final
cdef class Ledger:
    cdef readonly Node node
    cdef readonly Account account
    cdef readonly Py_ssize_t index
    cdef readonly Series series
    cdef readonly Tally tally
    cdef public PerStep per_step
    cdef readonly object numbered
    cdef readonly dict drops
    cdef readonly long long warmup_count
    cdef readonly double first_ms, last_ms, first_started, last_stopped

@cython.final
cdef class Book:
    cdef readonly Tree tree
    cdef readonly StepLog log
    cdef public long long steps_before, closed
    cdef readonly dict accounts
    cdef readonly list ledgers
    cdef public object timeline
    cdef public bint verbose
    cdef public dict unwarned
    cdef public set warned
    cdef Py_ssize_t _batch
    cpdef Ledger ledger_of(self, Node node)
    @cython.locals(ledger=Ledger, run=Run)
    cpdef count(self, list runs)
    cdef Ledger _ledger_for(self, Run run)
    cdef bint _leaves_out(self, Run run, Ledger ledger) except -1
    cdef _count_details(self, Run run, Ledger ledger)
    @cython.locals(ledger=Ledger)
    cpdef place(self, Run run, track, double began, double ms)
