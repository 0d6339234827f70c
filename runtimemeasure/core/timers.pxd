cimport cython
from runtimemeasure cimport native
from runtimemeasure.backends.registry cimport Backend
from runtimemeasure.core cimport adding
from runtimemeasure.core.recorder cimport Recorder
from runtimemeasure.core.scopes cimport Scope

cdef Backend HOST, OPENCL, CUDA
cdef bint IS_COMPILED

cdef class Timers:
    cdef public Recorder _recorder
    cdef Scope _spare
    @cython.final
    cdef object _scope(self, name, Backend backend, target, bint numbered, quantity)
