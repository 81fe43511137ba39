"""What the node loop needs from a search. Each instruction set's build subclasses this."""


cdef class Splitter:
    """One thread's search state. After an exception it must not be used again."""

    cdef int start_tree(self, const SearchConfig* config, str criterion) except -1:
        """Initialize for a tree. `config` must outlive the calls that follow."""
        raise NotImplementedError

    cdef int prepare_node(self, NodeTask* task, bint will_split) except -1 nogil:
        """Set the node's weight, impurity and values. Return whether `split_node` may follow."""
        raise NotImplementedError

    cdef int split_node(self, NodeTask* task) except -1 nogil:
        """Split the node last prepared, if it can be, and return whether it was.

        Sets the node's split and the task's `n_left` and `gain`, and reorders its rows.
        `node.categories` is valid until the next call.
        """
        raise NotImplementedError

    cdef int split_batch(self, NodeTask* tasks, int count, bint will_split) except -1 nogil:
        """As `prepare_node` and `split_node` for several nodes. Return a bit for each one split.

        `start_tree` sets the limits: `batch_size` nodes, of up to `max_batch_rows` rows each.
        """
        raise NotImplementedError

    cdef void resolve_threshold(self) noexcept nogil:
        """Write the thresholds of the last splits, which may have been deferred."""

    cdef object compute_threshold_gains(self, int feature):
        """Return every allowed threshold of the node last prepared, and its impurity decrease."""
        raise NotImplementedError

    cdef object inspect_stages(self, int feature, Py_ssize_t boundary):
        """Return the output of each histogram stage for the node last prepared, for tests."""
        raise NotImplementedError
