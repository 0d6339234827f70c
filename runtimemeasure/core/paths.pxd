cimport cython
from runtimemeasure.backends.registry cimport Backend

cdef long long _LONGEST_PROBE_GAP

@cython.final
cdef class Timer:
    cdef public object name, family, unit
    cdef public Backend backend
    cdef public long long level, warmup_runs, warmups_served
    cdef public dict definition
    cdef public bint captured, automatic, added, late, in_generators, interleaves, has_rules, unused
    cdef public bint is_stepless
    cdef object _tickets
    cpdef bint serve_warmup(self, long long default_runs) except -1

@cython.final
cdef class Node:
    cdef readonly Timer timer
    cdef readonly Backend backend
    cdef readonly Node parent
    cdef readonly Tree tree
    cdef readonly tuple path
    cdef readonly Py_ssize_t index
    cdef readonly dict children
    cdef Node successor
    cdef long long device_runs, probed_runs
    cdef public object ledger
    cdef int runs_to_probe_for(self) except -1

@cython.final
cdef class Tree:
    cdef readonly dict timers
    cdef readonly object indices
    cdef readonly Node root
    cdef Py_ssize_t _size
    cdef dict _placeless
    cpdef Node place(self, Node parent, name, Backend backend)
    cpdef Node current(self, Node node)
