from runtimemeasure.backends.registry cimport Backend
from runtimemeasure.core.recorder cimport Recorder
from runtimemeasure.core.scopes cimport Scope

cdef Backend HOST, OPENCL, CUDA

cdef class Timers:
    cdef public Recorder _recorder
