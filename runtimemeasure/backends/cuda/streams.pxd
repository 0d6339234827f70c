cdef dict _modules
cdef object _LARGEST_HANDLE

cpdef Py_ssize_t handle_of(stream) except -1
cpdef object current_of_cupy(device)
cpdef Py_ssize_t current_of_torch(device) except -1
