cimport cython
from runtimemeasure cimport checks, native
from runtimemeasure.backends.clock cimport Clock
from runtimemeasure.backends.registry cimport Backend
from runtimemeasure.core.places cimport Place
from runtimemeasure.core.recorder cimport Recorder
from runtimemeasure.core.runs cimport Run
from runtimemeasure.core.spans cimport Span

cdef Backend HOST, OPENCL
cdef object _NO_QUANTITY
cdef double _LONGEST_MS

cpdef add_sample(Recorder recorder, name, duration_ms, quantity)
@cython.locals(clock=Clock)
cpdef Run add_event(Recorder recorder, name, event, queue, quantity)
cdef Place _place_of(Recorder recorder, Run parent)
cdef Run _parent_of_whole_run(Recorder recorder)
cdef Run _whole_run(Recorder recorder, Run parent, name, Backend backend, quantity)
