cdef object _plain_code
cdef frozenset _HELPERS

cpdef object holder(frame)
