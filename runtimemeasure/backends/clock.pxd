cdef class Clock:
    cdef object __weakref__
    cdef readonly object key, track
    cdef readonly bint captures
    cpdef object mark(self)
    cpdef object between(self, start, stop)
    cpdef double host_time(self, start, stop, double queued_at) except? -1
    cpdef align(self)
    cpdef flush(self)
    cpdef bint is_busy(self) except -1
    cpdef share(self, mark)
    cpdef release(self, mark)
