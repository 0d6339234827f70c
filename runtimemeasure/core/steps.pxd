cimport cython
from runtimemeasure cimport native
from runtimemeasure.core.blocks cimport Block
from runtimemeasure.core.recorder cimport Recorder
from runtimemeasure.core.runs cimport Run, Step

cdef double _COST_S

@cython.final
cdef class Steps:
    cdef readonly Recorder recorder
    cdef long long _serial, _count, _warmups_served
    cdef public bint in_loop, skipped
    cdef bint _owes_warmup(self) noexcept
    cpdef Step start(self, bint sampled=*, long long weight=*)
    cdef end(self, Step step)
    cdef _end(self, Step step, double now, bint sitting_out)
    cdef _sit_out(self, bint sitting_out)

@cython.final
cdef class StepBlock(Block):
    cdef Steps _steps
    cdef Step _step
    cpdef StepBlock of(self, Steps steps)
