cimport cython
from runtimemeasure.backends.cuda.signatures cimport Recording

@cython.final
cdef class Function:
    cdef readonly object call
    cdef readonly size_t address

cdef Function _RECORD, _ELAPSED

@cython.locals(answer=Py_ssize_t, status=int)
cpdef Py_ssize_t ask(Function function, size_t handle) noexcept
@cython.locals(function=Recording, status=int)
cpdef record(size_t event, size_t stream)
@cython.locals(ms=cython.float, status=int)
cpdef double elapsed_ms(size_t start, size_t stop) except? -1
cdef double _unless_failed(int status, double ms) except? -1
