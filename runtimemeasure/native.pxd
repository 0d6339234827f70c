cdef object _test_clock

cpdef double now() except? -1
cpdef unsigned long thread_id() noexcept
cpdef object context()
cpdef set_in_context(variable, value)
cdef Py_ssize_t references(value) noexcept
cpdef object caller(int calls_deep)
