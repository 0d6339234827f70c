cimport cython

@cython.final
cdef class Lock:
    cdef object _lock
