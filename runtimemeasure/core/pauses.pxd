cimport cython
from runtimemeasure cimport native
from runtimemeasure.core.blocks cimport Block
from runtimemeasure.core.lanes cimport Lane
from runtimemeasure.core.recorder cimport Recorder
from runtimemeasure.core.runs cimport Run

@cython.locals(run=Run)
cdef _apply(Recorder recorder, Lane lane, long long pauses)

@cython.final
cdef class PauseBlock(Block):
    cdef Lane _lane
    cdef long long _outside
