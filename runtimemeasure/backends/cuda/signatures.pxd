# The C functions that driver.py calls by address.
ctypedef int (*Asking)(size_t handle, Py_ssize_t* answer) noexcept nogil
ctypedef int (*Recording)(size_t event, size_t stream) noexcept nogil
ctypedef int (*Timing)(float* ms, size_t start, size_t stop) noexcept nogil
