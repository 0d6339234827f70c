cimport cython
from runtimemeasure.core.paths cimport Timer
from runtimemeasure.core.recorder cimport Recorder
from runtimemeasure.recording.book cimport Account, Book, Ledger
from runtimemeasure.recording.coverage cimport Coverage
from runtimemeasure.recording.series cimport Summaries
from runtimemeasure.recording.tally cimport Tally

cdef class Reading:
    cdef Recorder _recorder
    cdef readonly Book book
    cdef object _name, _open_step, _commands_from
    cdef bint _ends_interval
    cdef dict _pending, _unfinished, _by_ledger
    cdef set _awaiting_commands
    cdef tuple _settled_steps(self, Timer timer)
    @cython.locals(ledger=Ledger)
    cpdef list _summarise(self, Timer timer, Account account, Summaries summaries)
    cdef _read_path(self, Ledger ledger, runs, per_step, Tally in_steps)
    cdef double _path_busy_ms(self, Ledger ledger) except? -1
    cdef double _busy_ms(self, Coverage busy, double first, double last) except? -1

cdef class Snapshot(Reading):
    cdef object _collector, _held
    cdef tuple _settled_steps(self, Timer timer)
