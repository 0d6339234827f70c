cimport cython

@cython.no_gc
@cython.final
cdef class Series:
    cdef tuple _parts
    cdef Py_ssize_t room, size
    cdef double[::1] values
    cdef clear(self)
    cdef int add(self, double ms, Py_ssize_t batch) except -1
    cdef make_room(self, Py_ssize_t batch)

@cython.final
cdef class Summaries:
    cdef Series values
    cdef list _firsts, _folded
    cpdef begin(self, Series series)
    @cython.locals(missing=cython.longlong, first=Py_ssize_t, index=Py_ssize_t)
    cdef pad(self, long long count)
    cdef Py_ssize_t _reserve(self, Py_ssize_t count) except -1

@cython.no_gc
@cython.final
cdef class Numbered:
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t _room
    cdef double[::1] _values
    @cython.locals(size=Py_ssize_t)
    cdef add(self, double started, double ms)
