# What a splitter does once it has selected a split.

cdef enum:
    MAX_ZERO_GAIN_SPLITS = 8  # of large nodes on a path, before a criterion's fallback takes over
    MIN_ZERO_GAIN_ROWS = 1024


cdef inline bint needs_fallback(
    const NodeStatistics* node, const SplitSelector* selector, NodeTask* task
) noexcept nogil:
    """Count a split that gains nothing, and return whether the path has had too many."""
    if node.criterion.zero_gain_fallback == NULL or selector.max_gain > node.tolerance:
        return False
    if task.zero_gain_count == MAX_ZERO_GAIN_SPLITS:
        return True
    task.zero_gain_count += node.n_rows >= MIN_ZERO_GAIN_ROWS
    return False


cdef int split_by_fallback(
    Splitter splitter, NodeStatistics* node, NodeTask* task, Workspace* workspace
) except -1 nogil:
    """Let another criterion choose among splits that all leave the cost as it is."""
    cdef const Criterion* criterion = node.criterion
    cdef const SearchConfig* config = node.config
    cdef Node* saved = <Node*>save_node(config, task.node, workspace, FALLBACK_NODE)
    node.criterion = criterion.zero_gain_fallback
    cdef bint is_split = splitter.prepare_node(task, True) and splitter.split_node(task)
    node.criterion = criterion
    memcpy(get_node_values(task.node), get_node_values(saved), config.n_values * sizeof(double))
    task.node.impurity, task.node.has_positive_gain, task.gain = saved.impurity, False, 0
    return is_split


cdef inline void set_task_gain(
    const NodeStatistics* node, const SplitSelector* selector, NodeTask* task
) noexcept nogil:
    task.node.has_positive_gain = selector.max_gain > node.tolerance
    task.gain = selector.best.gain * node.gain_scale if task.node.has_positive_gain else 0
