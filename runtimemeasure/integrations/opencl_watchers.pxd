cimport cython
from runtimemeasure cimport native
from runtimemeasure.core cimport adding
from runtimemeasure.core.recorder cimport Recorder

cdef object _NAMES

@cython.final
cdef class Watcher:
    cdef readonly Recorder recorder
    cdef readonly object names
    cdef bint is_recording(self) except -1
    @cython.locals(known=dict)
    cdef object name_of(self, kernel)

@cython.locals(watcher=Watcher)
cpdef add_kernel(event, queue, kernel)
@cython.locals(watcher=Watcher)
cpdef add_transfer(event, queue, name, size)
@cython.locals(watcher=Watcher)
cpdef add_call(name, double seconds, size)
