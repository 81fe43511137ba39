# A batch is KEY_LANES small nodes of about equal size, one in each vector lane.
#
# Alone, a small node spends its time on mispredicted branches and on waiting for single divisions.
# A batch runs each stage once for all its nodes. Their rows are padded to the size of the largest
# with rows of weight 0. Every result has the bits that a node's own search would give.

cdef enum:
    BATCH_CAPACITY = MAX_BATCH_ROWS + 10  # the arrays start in different cache sets
    VECTORS_PER_BATCH = KEY_LANES // LANES
    MAX_BATCH_CLASSES = 32

    # A key is a row's code times CODE_UNIT, plus its position in the node times POSITION_UNIT.
    CODE_UNIT = 65536
    POSITION_UNIT = 2 * KEY_LANES  # the doubles that one position has in `statistics`
    MISSING_KEY = MISSING_CODE * CODE_UNIT
    MAX_KEY = MISSING_KEY + (CODE_UNIT - 1)

    # A candidate's index is 2 * (the last position on its left), plus 1 if missing values go right.
    CANDIDATES_PER_DRAW = 2 * MAX_BATCH_ROWS

cdef enum ColumnFlag:
    HAS_MISSING = 1
    IS_CATEGORICAL = 2
    IS_INEXACT = 4  # it is numeric, and values may share a code

# What the search of a batch has found, by lane.
cdef struct BatchSelector:
    double[KEY_LANES] max_gains
    double[KEY_LANES] gains  # of the last candidate that exceeded all before it by the tolerance
    double[KEY_LANES] candidates  # its index plus CANDIDATES_PER_DRAW for each earlier draw; or -1
    int32_t[KEY_LANES] features
    int32_t[KEY_LANES] missing_counts

# The feature that each lane searches next. A mask has a bit per lane.
cdef struct BatchDraw:
    int32_t[KEY_LANES] features
    int32_t[KEY_LANES] missing_counts
    int index
    int searched_mask
    int categorical_mask
    int inexact_mask
    bint has_missing

cdef struct NodeBatch:
    # By position, and then by lane.
    RowStatistics[BATCH_CAPACITY * KEY_LANES] statistics
    double[BATCH_CAPACITY * KEY_LANES] weights
    double[BATCH_CAPACITY * KEY_LANES] targets
    double[2 * BATCH_CAPACITY * LANES] numerators  # of one part's gains, by candidate
    double[2 * BATCH_CAPACITY * LANES] denominators
    Py_ssize_t[BATCH_CAPACITY * KEY_LANES] code_offsets
    Keys[BATCH_CAPACITY] row_indices
    Keys[BATCH_CAPACITY] labels  # only with more than two classes, as is the next
    Keys[BATCH_CAPACITY] square_increments
    Keys[BATCH_CAPACITY] keys  # sorted
    Keys[BATCH_CAPACITY] best_keys
    Keys[BATCH_CAPACITY] boundaries  # -1 where the next row has a greater value
    Keys[2 * BATCH_CAPACITY] gain_limits  # by candidate: -1 if it is not allowed, else MAX_KEY

    # By lane.
    double[KEY_LANES] total_weights
    double[KEY_LANES] total_targets
    double[KEY_LANES] inverse_weights
    double[KEY_LANES] costs
    double[KEY_LANES] impurities
    double[KEY_LANES] means
    BatchSelector selector
    PendingThreshold[KEY_LANES] thresholds
    int32_t[KEY_LANES] row_counts
    int32_t[KEY_LANES] draw_counts
    int32_t[KEY_LANES] deferred_counts
    uint64_t[KEY_LANES] feature_seeds
    int32_t[KEY_LANES * MAX_BATCH_CLASSES] class_weights
    int32_t[KEY_LANES * BATCH_CAPACITY] categories  # of the splits, as in Node

    const SearchConfig* config
    NodeTask* tasks
    int count  # of tasks; the other lanes repeat the last
    Py_ssize_t size  # the most rows in a lane
    bint is_multiclass
    int deferred_mask
    uint8_t* column_flags
    int32_t* lane_features  # see `get_feature_order` and `get_deferred_draws`


cdef inline int32_t* get_lanes(const void* vectors, Py_ssize_t position) noexcept nogil:
    return <int32_t*>vectors + position * KEY_LANES


cdef inline Keys load_keys(const int32_t* lanes) noexcept nogil:
    return (<const Keys*>lanes)[0]


cdef inline Vec* get_vector(const double* lanes, Py_ssize_t position, int part) noexcept nogil:
    """One of the VECTORS_PER_BATCH parts of the lanes at a position."""
    return <Vec*>lanes + position * VECTORS_PER_BATCH + part


cdef inline Py_ssize_t get_entry(int32_t key, int lane) noexcept nogil:
    """The index of a key's row in the arrays by position and lane."""
    return <uint16_t>key // 2 + lane


cdef inline int32_t* get_feature_order(const NodeBatch* batch, int lane) noexcept nogil:
    """A lane's features in the order drawn. The swaps of `draw_features` follow."""
    return batch.lane_features + 3 * <Py_ssize_t>batch.config.n_features * lane


cdef inline int32_t* get_deferred_draws(const NodeBatch* batch, int lane) noexcept nogil:
    """The draws that a lane leaves to its node's own search."""
    return get_feature_order(batch, lane) + 2 * batch.config.n_features


cdef inline bint can_search_batches(const NodeStatistics* node) noexcept nogil:
    cdef const SearchConfig* config = node.config
    return (
        node.criterion.is_quadratic and config.has_integer_weights and config.n_outputs == 1
        and config.n_classes <= MAX_BATCH_CLASSES and not config.has_sparse_values
        and config.monotonic_signs == NULL and not config.has_random_splits
    )


cdef inline int choose_max_batch_rows(const SearchConfig* config) noexcept nogil:
    """Above this, histograms are faster, or a tree has too few such nodes to fill its batches."""
    cdef const QuantizedColumn* column
    cdef Py_ssize_t index, deferring_count = 0
    cdef bint is_multiclass = config.n_classes > 2
    for index in range(config.n_features):
        column = &config.data.columns[config.features[index]]
        deferring_count += column.n_categories > 2 or (is_multiclass and column.has_missing)
    if 2 * deferring_count > config.n_features and (is_multiclass or config.max_features > 8):
        return 4
    if config.max_features > 12:
        return min(max(config.n_root_rows // 64, 8), 96)
    cdef int limit = MAX_BATCH_ROWS if config.max_features <= 4 and not is_multiclass else 128
    return min(max(config.n_root_rows // 48, 96), limit)


cdef NodeBatch* create_batch(const SearchConfig* config, Workspace* workspace) except NULL nogil:
    cdef size_t size = config.n_features * sizeof(int32_t)
    cdef NodeBatch* batch = <NodeBatch*>get_buffer(
        workspace, NODE_BATCH, sizeof(NodeBatch) + 3 * KEY_LANES * size + config.data.X.n_columns
    )
    cdef const QuantizedColumn* column
    cdef int lane, index
    batch.config, batch.is_multiclass = config, config.n_classes > 2
    batch.lane_features = <int32_t*>(batch + 1)
    for lane in range(KEY_LANES):
        memcpy(get_feature_order(batch, lane), config.features, size)
        batch.thresholds[lane].node = NULL
    batch.column_flags = <uint8_t*>get_feature_order(batch, KEY_LANES)
    for index in range(config.data.X.n_columns):
        column = &config.data.columns[index]
        batch.column_flags[index] = HAS_MISSING * column.has_missing + (
            IS_CATEGORICAL if column.n_categories else IS_INEXACT * (column.values == NULL)
        )
    return batch
