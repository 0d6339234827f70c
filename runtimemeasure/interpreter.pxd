# The parts of CPython's API that native.py uses.
from cpython.ref cimport PyObject

cdef extern from "Python.h":
    ctypedef struct PyFrameObject
    ctypedef struct _PyErr_StackItem:
        pass
    ctypedef struct PyThreadState:
        PyObject* context
        unsigned long thread_id
        _PyErr_StackItem* exc_info
        _PyErr_StackItem exc_state
    PyThreadState* PyThreadState_Get()
    Py_ssize_t Py_REFCNT(object)
    PyFrameObject* PyEval_GetFrame()
    ctypedef struct PyTypeObject
    ctypedef struct PyMethodDef
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method
    object PyDescr_NewMethod(PyTypeObject*, PyMethodDef*)

ctypedef PyMethodDescrObject* MethodPointer
ctypedef PyTypeObject* TypePointer
