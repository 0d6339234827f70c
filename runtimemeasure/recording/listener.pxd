cimport cython
from runtimemeasure.core.paths cimport Node, Timer, Tree
from runtimemeasure.core.places cimport Place
from runtimemeasure.core.runs cimport Run, Step
from runtimemeasure.recording.book cimport Account, Book
from runtimemeasure.recording.journal cimport Counted, Journal, Page
from runtimemeasure.recording.phases cimport StepLog

cdef Py_ssize_t _MOST_NODES

@cython.final
cdef class Listener:
    cdef readonly Journal journal
    cdef readonly Book book
    cdef readonly double origin
    cdef public object ready
    cdef public bint is_wanted
    cdef long long passed
    cdef public long long next_number
    cdef readonly double seconds
    cdef double _steps, _reached
    cdef Step _step
    cdef list _runs
    cdef dict _nodes
    cpdef bint ends_a_book(self, long long count) except -1
    cdef tuple _handed_over, _spare
    cdef bint _has_renamed
    @cython.locals(book=Book)
    cdef _begin(self, double origin, double host_origin)
    @cython.locals(step=Step, serial=cython.longlong)
    cpdef advance(self)
    cdef _close(self, Step step)
    cdef Step _stand_in(self, Step step)
    @cython.locals(page=Page)
    cdef _count(self, long long serial)
    @cython.locals(run=Run, step=Step, counted=Counted)
    cdef _count_runs(self, Page page)
    @cython.locals(run=Run)
    cdef _count_details(self, Page page)
    cdef _count_run(self, Run run, Node node, Step step)
    @cython.locals(own=Node, timer=Timer)
    cpdef Node own(self, Node node)
    @cython.locals(node=Node, own=Node)
    cdef _describe_timers(self)
    @cython.locals(run=Run)
    cdef Place _own_place(self, Place place)
