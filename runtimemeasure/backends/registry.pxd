cimport cython

@cython.final
cdef class Backend:
    cdef readonly object name, package, install, clock_for, clock_for_event
