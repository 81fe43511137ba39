from treecore._common.memory cimport Buffer
from treecore._search.types cimport QuantizedData


cdef class QuantizedMatrix:
    cdef QuantizedData data
    cdef Buffer codes, columns
    cdef readonly object X, n_categories
    cdef readonly list idle_workers
    cdef readonly dict merged_rows  # by Targets
    cdef readonly bint many_trees
