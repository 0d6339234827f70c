# The C functions and the table that buffers.py uses without the interpreter's lock.
ctypedef int (*Stepping)(size_t buffer, size_t filled, size_t* record) noexcept nogil

ctypedef struct Loan:
    int state
    size_t address, filled
    long long lent_ns, thread

# CUpti_CallbackData.
ctypedef struct Call:
    int is_exit
    size_t name, parameters, result, symbol, context
    unsigned context_id
    long long* scratch
    unsigned correlation

cdef extern from "Python.h" nogil:
    void* PyThread_allocate_lock()
    int PyThread_acquire_lock(void* lock, int wait)
    void PyThread_release_lock(void* lock)
    unsigned long PyThread_get_thread_native_id()
    void* PyGILState_GetThisThreadState()
