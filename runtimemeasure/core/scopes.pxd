cimport cython
from runtimemeasure cimport checks
from runtimemeasure.backends.registry cimport Backend
from runtimemeasure.core.blocks cimport Block
from runtimemeasure.core.recorder cimport Recorder

cdef object _NO_QUANTITY

@cython.final
cdef class Scope(Block):
    cdef readonly object _name, _target, _quantity
    cdef readonly Backend _backend
    cdef readonly bint _numbered
    cpdef Scope describe(self, Recorder recorder, name, Backend backend, target, bint numbered, quantity)
