cimport cython
from runtimemeasure cimport native
from runtimemeasure.backends.cuda cimport driver

cdef driver.Function CONTEXT_ID
cdef double _EARLY_NS

@cython.final
cdef class Context:
    cdef readonly size_t handle
    cdef readonly Py_ssize_t id
    cdef readonly object index, name
    cdef readonly list free
    cdef readonly dict shared
    cdef public object default_clock, ring
    cdef bint _is_gone
    cdef object _idle_stream, _offset, _next_anchor
    cdef long long _offset_ns
    cdef tuple _anchor
    cdef list _old_anchors
    cdef public double _realign_at
    cpdef bint is_current(self) noexcept
    @cython.locals(answer=Py_ssize_t)
    cpdef bint is_gone(self) except -1
    cpdef double elapsed_ms(self, size_t start, size_t stop) except? -1
    cpdef align(self)
    cdef _adopt_anchor(self)
    @cython.locals(device_ns=double, host_ns=double)
    cpdef double host_time(self, event, double queued_at) except? -1

cdef Context _latest

cpdef bint has_current() noexcept
@cython.locals(context=Context)
cpdef Context current()
