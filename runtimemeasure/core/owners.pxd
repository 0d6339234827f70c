from runtimemeasure cimport native
