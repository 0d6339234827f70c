cimport cython

cdef object _pack
cdef Py_ssize_t _CHUNK_BYTES

@cython.final
cdef class TimelineRecorder:
    cdef object _chunks
    cdef bytearray _chunk
    cdef list _tracks
    cdef dict _rows
    cpdef add(self, path, track, step, started, ms)
