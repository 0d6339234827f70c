cimport cython
from runtimemeasure cimport native
from runtimemeasure.core cimport frames
from runtimemeasure.core.recorder cimport Recorder

cdef dict _stand_ins

cdef class Block:
    cdef readonly Recorder _recorder
    cdef unsigned long thread
    cdef bint inside, _was_shared
    cdef object frame, _key, offered, _guard
    cdef prepare(self, Recorder recorder)
    cpdef Block copy(self)
    cdef begin(self)
    cdef end(self)
    @cython.locals(entry=Block)
    cpdef Block claim(self)
    cpdef Block enter(self)
    cpdef leave(self)
    @cython.locals(entry=Block)
    cdef Block _entry_to_leave(self)
