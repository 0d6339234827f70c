cimport cython

cdef Py_ssize_t _REMEMBERED

@cython.final
cdef class Coverage:
    cdef readonly double total_s
    cdef public bint is_partial
    cdef double _forgotten_until
    cdef list _bounds
    cpdef add(self, double start, double end)
