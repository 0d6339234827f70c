cimport cython
from runtimemeasure.backends.cuda cimport driver
from runtimemeasure.backends.cupti.signatures cimport Call, Loan, Stepping

cdef Loan[512] _loans
cdef long long[8192][8] _calls
cdef void* _lock
cdef size_t _BYTES
cdef int _MOST_LOANS, _FREE, _LENT, _RETURNED, _loans_used, _MOST_CALLS, _calls_logged, _calls_lost
cdef long long _ever_lent, _marked
cdef unsigned _MARKER

@cython.locals(thread=cython.longlong)
cdef long long _thread() noexcept nogil
@cython.locals(index=int, memory=size_t)
cdef void _lend(size_t* address, size_t* size, size_t* most_records) noexcept nogil
@cython.locals(index=int)
cdef void _take_back(size_t context, unsigned stream, size_t address, size_t size, size_t filled) noexcept nogil
@cython.locals(row=cython.p_longlong)
cdef void _log_call(size_t unused, int domain, unsigned function, Call* call) noexcept nogil
@cython.locals(view="long long[:, ::1]", index=int, count=int, lost=int)
cpdef tuple read_calls()
cdef long long _now_ns() noexcept nogil
@cython.locals(index=int, loan=Loan)
cpdef tuple read(size_t next_record)
@cython.locals(
    step=Stepping, record=size_t, count=Py_ssize_t, halves=cython.p_uint, words=cython.p_longlong,
    kind=cython.uint, detail=cython.longlong, size=cython.longlong,
    correlation=cython.longlong, stream=cython.longlong,
)
cdef Py_ssize_t _parse(size_t next_record, size_t address, size_t filled, long long[:, ::1] rows) except -1
cpdef object correlation_now(driver.Function marker)
