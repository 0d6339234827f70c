# The parts of CPython's API that native.py uses.
from cpython.ref cimport PyObject

cdef extern from "Python.h":
    ctypedef struct PyFrameObject
    ctypedef struct PyThreadState:
        PyObject* context
        unsigned long thread_id
    PyThreadState* PyThreadState_Get()
    PyFrameObject* PyEval_GetFrame()
