# After an unbalanced split, the larger child reuses its parent's bins and histograms, less the rows
# of the smaller child. It scales its targets as the parent did, so the subtraction is exact. Which
# nodes do so depends on the data alone, never on threads or vector width.

cdef enum:
    MIN_CACHED_ROWS = 128
    MAX_CACHED_FEATURES = 8192
    MAX_CACHED_BYTES = 32 << 20

cdef struct HistogramCache:
    bint is_enabled  # for this tree
    bint is_larger_child  # the current node
    bint is_hit  # the current node keeps its parent's scale
    bint are_histograms_valid  # the last search left them, so a hit can subtract from them
    bint keeps_histograms  # of all feature groups, side by side

    # The entry: the larger child, and what it must have in common with its parent.
    const int32_t* row_indices  # NULL if there is none
    Py_ssize_t n_rows
    NodeRows smaller_child_rows
    bint has_histograms
    double planned_weight  # of the node that the bins were planned for
    int n_statistics
    int majority_index
    double count_increment


cdef inline bint can_reload_rows(const NodeStatistics* node) noexcept nogil:
    """Whether every node searches the same features, on statistics that `reload_rows` can load."""
    cdef const SearchConfig* config = node.config
    return (
        config.n_outputs == 1
        and (config.labels != NULL or node.criterion.is_quadratic)
        and config.has_integer_weights
        and config.monotonic_signs == NULL
        and not (config.draws_features or config.has_random_splits)
    )


cdef void start_cache(HistogramCache* cache, const NodeStatistics* node) noexcept nogil:
    cdef const SearchConfig* config = node.config
    cache.row_indices, cache.is_hit, cache.keeps_histograms = NULL, False, False
    cache.is_enabled = (
        can_reload_rows(node) and config.n_features <= MAX_CACHED_FEATURES
        and not config.is_best_first  # a child seldom follows its parent
    )


cdef inline int store_cache_entry(
    HistogramCache* cache, const NodeStatistics* node, const NodeTask* task, Workspace* workspace
) except -1 nogil:
    """Called once the node is split."""
    cdef Py_ssize_t n_left = task.n_left, count = min(n_left, node.n_rows - n_left)
    if not cache.is_enabled or 3 * count > node.n_rows or node.n_rows - count < MIN_CACHED_ROWS:
        return 0
    cache.row_indices, cache.n_rows = task.rows + n_left * (n_left == count), node.n_rows - count
    cache.has_histograms, cache.count_increment = cache.keeps_histograms, node.count_increment
    cache.n_statistics, cache.majority_index = node.n_statistics, node.majority_index
    # A copy, since another thread may reorder the smaller child's rows.
    cdef NodeRows* rows = &cache.smaller_child_rows
    allocate_rows(rows, NULL, count, workspace, SMALLER_CHILD_ROWS)
    memcpy(rows.indices, task.rows + n_left * (n_left != count), count * sizeof(int32_t))
    return 0


cdef inline void find_cache_entry(
    HistogramCache* cache, const NodeRows* rows, double weight
) noexcept nogil:
    """Called while a node is prepared. An entry serves only the node that is prepared next."""
    cache.is_larger_child = cache.row_indices == rows.indices and cache.n_rows == rows.count
    # Bins that were planned for many more rows take too long to scan.
    cache.is_hit = (
        cache.is_larger_child and cache.has_histograms and 4 * weight > cache.planned_weight
    )
    cache.row_indices = NULL


cdef inline void validate_cache_entry(
    HistogramCache* cache, const NodeStatistics* node
) noexcept nogil:
    """Called before the node is searched."""
    cdef int n_features = node.config.n_features
    cache.is_hit = cache.is_hit and (
        cache.n_statistics == node.n_statistics
        and cache.count_increment == node.count_increment
        and (node.is_per_class or cache.majority_index == node.majority_index)
    )
    # Histograms of many groups crowd the CPU cache, so they are kept only if reuse is likely.
    cache.keeps_histograms = cache.is_hit or n_features <= FEATURE_GROUP_SIZE or (
        cache.is_larger_child
        and n_features * get_block_capacity(node) * sizeof(double) <= MAX_CACHED_BYTES
    )
    if not cache.is_hit:
        cache.planned_weight = node.totals[WEIGHT]


cdef void subtract_smaller_child(
    const NodeStatistics* node, const NodeRows* rows, BlockState* states, int n_blocks
) noexcept nogil:
    cdef int b
    negate_histograms(states, n_blocks)
    add_rows_to_blocks(node, rows, states, n_blocks)
    negate_histograms(states, n_blocks)
    for b in range(n_blocks):
        states[b].block.has_rows = False
