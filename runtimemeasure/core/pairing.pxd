cimport cython

cdef Py_ssize_t _RECENT_LIMIT

@cython.final
cdef class BlindSkips:
    cdef list _recent
    cdef object _older
    cpdef add(self, name)
    cdef bint take(self, name) except -1
