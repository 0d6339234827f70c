cimport cython
from runtimemeasure cimport checks
from runtimemeasure.backends.registry cimport Backend
from runtimemeasure.core.blocks cimport Block
from runtimemeasure.core.recorder cimport Recorder
from runtimemeasure.core.runs cimport Run

cdef object _NO_QUANTITY, _compiler, _call_beside_compiler

@cython.final
cdef class Scope(Block):
    cdef readonly object _name, _target, _quantity
    cdef readonly Backend _backend
    cdef readonly bint _numbered
    cdef readonly Run run
    cdef bint _continues
    cdef object _finished_kind
    cdef public object is_compiling
    cpdef Scope named(self, name)
    cdef _follow(self, Run run, result)
    cdef Run _new_run(self, quantity)
    cdef _start(self, name, Run run)
    cpdef Scope describe(self, Recorder recorder, name, Backend backend, target, bint numbered, quantity)
