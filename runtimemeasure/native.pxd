cdef object _test_clock

cpdef double now() except? -1
cpdef unsigned long thread_id() noexcept
cpdef object context()
cdef Py_ssize_t references(value) noexcept
cpdef object caller(int calls_deep)
