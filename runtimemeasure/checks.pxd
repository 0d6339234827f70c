cimport cython

@cython.locals(amount=double)
cpdef double checked_amount(value, what, name, double most=*) except -1
