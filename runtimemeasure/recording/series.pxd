cimport cython

@cython.final
cdef class Series:
    cdef object _folded
    cdef Py_ssize_t _room, _size
    cdef double[::1] _values
    cdef void add(self, double ms, Py_ssize_t batch)
    cdef void _make_room(self, Py_ssize_t batch)
