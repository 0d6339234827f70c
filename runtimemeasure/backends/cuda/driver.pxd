cimport cython
from runtimemeasure.backends.cuda.signatures cimport Exchanging, Querying, Recording

@cython.final
cdef class Function:
    cdef readonly object call, call_as_is
    cdef readonly size_t address

cdef Function _RECORD, _ELAPSED, _EXCHANGE_MODE, _QUERY
cdef double _NAN

@cython.locals(answer=Py_ssize_t, status=int)
cpdef Py_ssize_t ask(Function function, size_t handle) noexcept
@cython.locals(function=Recording, status=int)
cpdef record(size_t event, size_t stream)
@cython.locals(ms=cython.float, status=int)
cpdef double elapsed_ms(size_t start, size_t stop) except? -1
cdef double _unless_failed(int status, double ms) except? -1
@cython.locals(mode=int, status=int, exchange=Exchanging, query=Querying)
cpdef bint is_busy(size_t stream) except -1
