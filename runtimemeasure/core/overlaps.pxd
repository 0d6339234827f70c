cimport cython
from runtimemeasure.core.lanes cimport Lane, Lanes
from runtimemeasure.core.runs cimport Run

cdef part_from_later_runs(Run run, Lane lane, Lanes lanes)

@cython.locals(child=Run)
cdef part_from_helpers(Run run, Lanes lanes)
