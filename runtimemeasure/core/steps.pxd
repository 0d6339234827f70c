cimport cython
from runtimemeasure cimport native
from runtimemeasure.core.blocks cimport Block
from runtimemeasure.core.recorder cimport Recorder
from runtimemeasure.core.runs cimport Run, Step

@cython.final
cdef class Steps:
    cdef readonly Recorder recorder
    cdef long long _serial, _warmups_served
    cdef readonly long long count
    cdef public tuple after_end
    cdef public bint in_loop, skipped
    cdef bint _skipped_last
    cdef StepBlock _block
    cdef bint _owes_warmup(self) noexcept
    cpdef Step start(self, bint sampled=*, long long weight=*)
    cpdef StepBlock block(self)
    cdef end(self, Step step)
    @cython.locals(took_time=cython.bint)
    cdef bint _end(self, Step step, double now, bint sitting_out, bint is_followed) except -1
    cdef _sit_out(self, bint sitting_out)

@cython.final
cdef class StepBlock(Block):
    cdef Steps _steps
    cdef Step _step
    cpdef StepBlock of(self, Steps steps)
