cimport cython

@cython.final
cdef class Backend:
    cdef readonly object name, word, package, install, clock_for, clock_for_event
