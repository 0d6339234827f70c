cimport cython

cdef Py_ssize_t _REMEMBERED

@cython.final
cdef class Coverage:
    cdef readonly double total_s
    cdef public bint is_partial
    cdef double _forgotten_until
    cdef double[::1] _bounds
    cdef Py_ssize_t _size
    @cython.locals(size=Py_ssize_t)
    cpdef add(self, double start, double end)
    @cython.locals(first=Py_ssize_t, last=Py_ssize_t, size=Py_ssize_t, known_s=double)
    cdef _unite(self, double start, double end)
    @cython.locals(copy=Coverage)
    cpdef Coverage copy(self)
