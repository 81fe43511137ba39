# The inputs and outputs of the stages.

cdef enum:
    GROUP_SIZE = 8  # dense columns summed together: their histograms fill the L1 cache
    CHUNK_ROWS = 1024  # gathered at once
    GROUP_STRIDE = CHUNK_ROWS + 8  # so that groups do not evict each other
    RUN_SIZE = 256  # rows in a buffer on the stack
    MAX_TERMS = 6  # of a linear leaf
    BY_VALUE = 2  # the side of a bin that contains the threshold

# Sums over rows in fixed point, so that they depend on neither order nor grouping.
cdef struct Sums:
    int64_t gradient
    int64_t packed  # hessian << count_bits | row count

# One row's derivatives, which `quantize_shard` converts in place.
cdef union Derivatives:
    Sums sums
    double[2] numbers

# A column's bins are ``offset`` to ``offset + n_bins`` of a histogram; the last is for NaN.
cdef struct Column:
    int32_t offset
    int32_t n_bins
    int32_t default_bin  # of a listed column: the bin of the rows that have no entry
    bint is_category
    bint has_missing
    bint is_refinable  # the search is exact, and a bin has several values
    const uint8_t* bins  # by row; NULL if the column is listed

# See `BinnedMatrix` and `SortedRows`.
cdef struct BinnedData:
    AnyMatrix X
    Py_ssize_t n_rows
    Py_ssize_t n_bins
    int n_columns
    int n_dense
    int n_groups
    int group_width  # of all but the last
    int max_column_bins
    const Column* columns
    const double* edges
    const uint8_t* row_bins
    const int32_t* dense_offsets
    const int64_t* listed_starts  # NULL if no entry is listed
    const int32_t* listed_bins
    const int32_t* sorted_rows  # NULL unless some column is refinable
    const int64_t* sorted_starts
    const double* bin_values

# See `TreeParameters`.
cdef struct TreeConfig:
    double learning_rate
    int max_leaf_nodes
    int max_depth
    int min_samples_leaf
    double l2_regularization
    double subsample
    int max_features
    bint random_splits
    double category_penalty
    double category_smoothing
    bint linear_leaves
    double slope_penalty
    double max_step

cdef struct Constraints:
    const int8_t* monotonic_signs  # by column
    const uint8_t* interaction_groups  # groups x columns, or NULL
    int n_groups
    int max_interaction_size  # or 0

# The fixed point of one tree. Scores, bounds and `l2` below are in its units.
cdef struct Scale:
    double gradient_unit
    double hessian_unit
    double l2
    int count_bits
    int square_shift  # of a gradient before it is squared

cdef struct Candidate:
    double gain
    int feature  # or -1
    int position  # 2 * bin inside a bin, plus 1 at its upper edge; -1 until it has been located
    Side missing_side
    Sums left
    int32_t low_row  # inside a bin: rows with the values on either side of the threshold
    int32_t high_row

# Where the rows of a node are in one shard: those of the tree's sample, and then the others.
cdef struct RowRanges:
    int32_t[2] starts
    int32_t[2] counts

# Bounds on the running sum of gradients over a node's rows in one bin, in order of value.
cdef struct Excursion:
    int64_t low
    int64_t high

# What the search of a leaf leaves for its split.
cdef struct LeafMemory:
    Sums* histogram  # cumulative for numbers
    Excursion* signed_sums  # of each bin's negative and positive gradients, if the search is exact
    Excursion* excursions  # likewise; at least as tight
    double* gain_bounds  # by column, on the gains inside bins
    uint8_t* is_candidate  # by column
    LeafMemory* next_free

cdef struct BoostNode:
    Node node
    double value  # must follow `node`, for `flatten_tree`
    BoostNode* parent
    RowRanges* ranges  # by shard
    LeafMemory* memory  # or NULL
    Sums total
    int64_t squares  # the sum of the squared gradients
    double lower_bound  # on the step, from monotonic constraints
    double upper_bound
    Candidate best
    double gain_bound  # above best.gain until the bins have been refined
    uint64_t seed
    int depth
    int label  # a leaf's; its heavier child inherits it
    bint is_missing_left
    bint is_refined

cdef struct Equation:
    int n_terms
    Term[MAX_TERMS] terms
    bint[MAX_TERMS] has_missing
    double[2] output_range

# A contiguous range of rows, with the memory of the thread that works on it.
cdef struct Shard:
    Py_ssize_t start
    Py_ssize_t stop
    int first_column  # the range of columns that the same thread searches
    int stop_column
    Sums* histogram  # zero between splits; if exact, a second half has the negative gradients
    Sums total
    int64_t squares
    Sums* chunk_sums
    uint8_t* chunk_bins  # 8 for each group and row
    double* block_buffer
    double* max_magnitudes  # of the gradient and the hessian, by output
    SortEntry* category_order
    Sums* category_sums
    Candidate[2] best
    double[2] gain_bounds
    int64_t[16] padding  # against false sharing

# A row goes to the side of its bin: LEFT, RIGHT or BY_VALUE.
cdef struct Split:
    int feature
    double threshold
    uint8_t* sides

cdef struct Booster:
    BinnedData data
    Constraints constraints
    Loss loss
    Py_ssize_t stride  # of the arrays by output and row
    const double* y
    const double* last_y  # its last block, padded
    const double* weights  # or NULL
    const uint8_t* is_training
    const double* custom_derivatives  # or NULL; gradients and then hessians
    double* raw
    Derivatives* all_derivatives
    double* block_losses  # of training and validation rows, by block
    int32_t* rows  # in each shard, the sample and then the other rows, each grouped by leaf
    int32_t* spare_rows
    int32_t* labels  # by row: twice its leaf's label, plus 1 if it is in the sample
    Shard* shards
    int n_shards
    JobFunction load_sums  # if set, replaces all work on rows; see shards.pxi
    void* sums_source

    # The current tree.
    TreeConfig config
    Scale scale
    int output
    uint64_t sample_seed
    Derivatives* derivatives
    BoostNode* nodes
    int n_nodes
    BoostNode** leaves  # by label
    double* leaf_values
    Equation* equations
    SortEntry* residuals

    # The current step.
    Split split
    BoostNode* parent
    BoostNode* smaller  # the node whose rows are summed
    BoostNode* larger  # or NULL; its histogram is its parent's, less the smaller's
    int n_active_shards  # whose histograms are in use


cdef inline int64_t get_count(const Scale* scale, Sums sums) noexcept nogil:
    return sums.packed & ((<int64_t>1 << scale.count_bits) - 1)


cdef inline double get_hessian(const Scale* scale, Sums sums) noexcept nogil:
    return <double>(sums.packed >> scale.count_bits)


cdef inline Sums add_sums(Sums a, Sums b) noexcept nogil:
    return Sums(a.gradient + b.gradient, a.packed + b.packed)


cdef inline Sums subtract_sums(Sums a, Sums b) noexcept nogil:
    return Sums(a.gradient - b.gradient, a.packed - b.packed)
