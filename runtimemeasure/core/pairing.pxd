cimport cython

cdef Py_ssize_t _NAME_LIMIT

@cython.final
cdef class BlindSkips:
    cdef object _latest
    cdef dict _older
    cpdef add(self, name)
    cdef bint take(self, name) except -1
