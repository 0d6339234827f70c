cpdef Py_ssize_t handle_of(stream) except -1
