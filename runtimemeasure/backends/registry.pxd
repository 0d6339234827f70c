cimport cython

@cython.final
cdef class Backend:
    cdef readonly object name, word, package
    cdef public object clock_for, clock_for_event, is_capturing
