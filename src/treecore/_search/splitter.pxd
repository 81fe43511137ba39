from treecore._search.types cimport NodeTask, SearchConfig


cdef class Splitter:
    cdef int batch_size
    cdef int max_batch_rows

    cdef int start_tree(self, const SearchConfig* config, str criterion) except -1
    cdef int prepare_node(self, NodeTask* task, bint will_split) except -1 nogil
    cdef int split_node(self, NodeTask* task) except -1 nogil
    cdef int split_batch(self, NodeTask* tasks, int count, bint will_split) except -1 nogil
    cdef void resolve_threshold(self) noexcept nogil
    cdef object compute_threshold_gains(self, int feature)
    cdef object inspect_stages(self, int feature, Py_ssize_t boundary)
