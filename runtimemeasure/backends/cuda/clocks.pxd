cimport cython
from runtimemeasure cimport native
from runtimemeasure.backends.clock cimport Clock
from runtimemeasure.backends.cuda cimport contexts, driver, streams
from runtimemeasure.backends.cuda.contexts cimport Context

cdef driver.Function IS_CAPTURING
cdef Py_ssize_t PER_THREAD, _DEFAULT_STREAM_IN_CAPTURE
cdef dict _clocks

@cython.final
cdef class StreamClock(Clock):
    cdef readonly Context context
    cdef readonly Py_ssize_t handle
    cdef object _stream
    cdef unsigned long _thread
    cpdef object _mark(self)
    @cython.locals(answer=Py_ssize_t)
    cpdef check_takes_commands(self)

@cython.locals(context=Context, handle=Py_ssize_t, clock=StreamClock, key=object)
cdef StreamClock _clock_for(stream)
