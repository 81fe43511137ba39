# The inputs and outputs of the stages.

cdef enum:
    # A vector of sums contains a row count, a weight, and then one sum per statistic.
    COUNT = 0
    WEIGHT = 1
    STATISTICS = 2
    SCALAR_WIDTH = 3  # of a vector with one statistic

    FEATURE_GROUP_SIZE = 32  # features searched together: a cache line of codes
    BATCH_SIZE = 64  # candidates scored together
    BATCH_STRIDE = 72  # an odd number of cache lines, so that statistics do not evict each other
    UNASSIGNED = 2  # the side of a category that has none yet

cdef struct RowStatistics:
    double weight
    double weighted_target

# One output's targets in a node. A target y is scaled to (y - base) * target_scale - center.
cdef struct TargetRange:
    double low
    double high
    double pivot  # the target of the row of maximum weight
    double shift  # from the pivot to the mean
    double base
    double center
    double sign_threshold  # the scaled mean of the node that chose the scale

# What `prepare_node` finds out about a node. No field depends on the order or location of its rows.
cdef struct NodeStatistics:
    const SearchConfig* config
    const Criterion* criterion
    Py_ssize_t n_rows
    uint64_t seed
    bint is_per_class  # each statistic is the weight of one class
    bint is_scalar_quadratic  # one quadratic statistic in one float: compiled as a special case
    bint needs_counts  # the weights alone do not show whether min_leaf_rows is met
    bint has_count_histogram  # needs_counts, and the counts are not packed into the weights
    bint needs_extended_precision  # very light rows have most of the cost
    bint has_offsets
    bint uses_class_squares
    double count_increment  # what each row adds to its integer weight in a histogram; or 0
    int n_statistics
    int n_first_output_statistics
    int width  # of a vector of sums; doubled by extended precision
    int majority_index  # the statistic of the heaviest class
    int monotonic_index  # the statistic whose mean, times monotonic_sign, follows the node's value
    double monotonic_sign
    double lower_bound  # on that mean
    double upper_bound
    double weight_scale  # scaled weights are integers, or sum to about 1
    double target_scale
    double rounding_constant
    double min_row_weight
    double min_side_weight
    double max_abs_residual
    double mean_offset  # of the mean from a cached sign_threshold
    double inverse_weight
    double cost
    double squared_error  # about the mean, whatever the criterion
    double tolerance
    double gain_scale  # converts a gain to an impurity decrease
    double* totals  # a vector of sums
    double* means  # by statistic, as are the next two
    double* negative_log_means
    double* offsets  # what was subtracted from the scaled targets of a logarithmic criterion
    double* class_weights  # by output and class, as is the next
    int32_t* class_statistic_indices
    TargetRange* ranges  # by output
    int n_terms  # of a linear fit, with its intercept and target; else 0
    Py_ssize_t gram_size

# Rows of a node, as numbers that sum exactly. Arrays by output are `stride` entries apart.
cdef struct NodeRows:
    int32_t* indices
    Py_ssize_t count
    Py_ssize_t stride
    double* weights  # unscaled; NULL if all are 1
    double* targets  # unscaled, until the statistics are loaded
    RowStatistics* statistics  # the partition reuses the memory
    RowStatistics* low_parts  # what rounding removed, under extended precision
    int32_t* statistic_indices  # the row's class if is_per_class; else the sign of its residual
    void* criterion_data  # of a row-based criterion

cdef struct Feature:
    int order  # among those searched; the lowest wins a tie
    int index
    const QuantizedColumn* column
    const int16_t* codes  # of the node's rows, LANES apart
    double monotonic_sign  # that right mean - left mean must have, or 0

# LANES features of one node, side by side. A mask has a bit per lane.
cdef struct FeatureBlock:
    Feature[LANES] features  # unused lanes repeat the last
    int n_lanes
    int numeric_mask
    bint is_contiguous  # its columns are adjacent in the matrix
    bint has_monotonic
    Vec monotonic_signs
    bint has_rows  # codes and bins are filled in; a node with cached histograms defers that
    const FeatureBlock** buffer_owner  # NULL unless several blocks share their codes and bins
    int16_t* codes  # rows x LANES, padded to whole vectors
    int16_t* bins  # likewise
    int32_t* bin_indices  # or NULL; by lane, each bin's first position and then the rows by bin
    int indexed_mask  # lanes whose part of `bin_indices` is filled in

# By lane, how a code's offset from the lowest becomes a bin.
cdef struct BinMapping:
    int16_t[LANES] is_identity  # -1 where the offset is the bin
    int16_t[LANES] slope  # bins per 65536 codes
    int16_t[LANES] tail_slope  # more, below lower_tail and above upper_tail
    int16_t[LANES] lower_tail
    int16_t[LANES] upper_tail
    int16_t[LANES] below_mode  # a code above either of these is one bin further
    int16_t[LANES] at_mode

cdef struct BinPlan:
    BinMapping mapping
    int16_t[LANES] lowest_codes
    int n_bins  # missing values have one more
    bint has_missing
    int histogram_mask  # lanes that have bins
    int identity_mask  # lanes whose bin is their code less the lowest
    int refinable_mask  # numeric lanes in which a bin may contain several values
    int32_t[LANES] mode_bins  # contains one value even in a refinable lane; or -1
    double[LANES] random_thresholds

cdef struct Histogram:
    Vec* sums
    Vec* counts  # follow the sums, if has_count_histogram
    Py_ssize_t size  # of both, in vectors

cdef struct ScanResult:
    Vec* gains  # at the upper edge of each bin: with missing values right, and then left
    Vec* bounds  # on the gains inside each bin
    Vec max_gain
    Vec max_bound
    Vec multiway_gain_bound  # on the gain of any subset of bins

# The outputs of the histogram stages for one block.
cdef struct BlockState:
    FeatureBlock block
    BinPlan plan
    Histogram histogram
    ScanResult scan

cdef enum SplitKind:
    NO_SPLIT
    BY_CODE
    BY_EXACT_CODE  # in this node, each of the two codes stands for one value
    BY_VALUE
    BY_CATEGORY

cdef struct SplitInfo:
    SplitKind kind
    double gain
    int feature_order
    int feature_index
    int bin  # orders the candidates of one feature
    Side missing_side
    int low_code  # the codes on either side of the threshold
    int high_code
    double threshold  # BY_VALUE, or BY_CODE where the two codes are equal
    int32_t* categories  # as in Node

cdef struct SplitSelector:
    double* shared_gain  # a gain that some thread has found in this node, or NULL
    double tolerance
    double max_gain
    SplitInfo best  # the first candidate within tolerance of max_gain
    bint needs_second_pass  # a candidate that was passed over may be within tolerance after all

# Rows in order of value, and the gains of the candidates between them.
cdef struct SortedScan:
    SortEntry* entries
    Py_ssize_t n_present
    Py_ssize_t n_missing  # only when all rows are sorted: these follow the others
    bint has_missing
    double monotonic_sign
    Py_ssize_t n_candidates
    int32_t* boundaries  # the entry before each candidate
    double* gains  # with missing values right
    double* missing_left_gains  # or NULL

# One side of a split, for a row-based criterion.
cdef struct SideCost:
    double cost
    double weight
    double value  # only under a monotonic constraint

# The categories present in a node, in order with the missing values last, and subsets of them.
cdef struct SubsetSearch:
    const NodeStatistics* node
    const NodeRows* rows
    Workspace* workspace
    int count
    int32_t* categories  # n_categories stands for missing
    double* sums  # count x width
    int32_t* row_categories  # each row's index in `categories`, for a row-based criterion
    void* criterion_data
    SortEntry* order
    uint8_t* trial_sides
    uint8_t* best_sides
    double best_gain
    double known_gain
    double chance_factor  # on the gain; -1 until it is computed

# One bin and the sums on both sides of it. Each lane is one feature.
cdef struct BinContext:
    const Vec* before
    Vec* sums
    const Vec* after
    Vec* positive_residual_sums  # by statistic, unless is_per_class
    Vec* negative_residual_sums  # as magnitudes
    const Vec* monotonic_signs  # or NULL
    Vec min_left_weight
    Vec min_right_weight
    double min_useful_gain  # a bound below this need not be tight

# Left sides to score: `base` plus each of `count` vectors of sums, stored by statistic.
cdef struct CandidateBatch:
    const double* sums  # width x BATCH_STRIDE
    const double* base
    int count
    double monotonic_sign
    Vec* vector_buffer
    double* gains  # the output, with capacity for whole vectors

ctypedef Vec (*GainFunction)(const NodeStatistics*, const Vec*, const Vec*) noexcept nogil
ctypedef Vec (*BoundFunction)(const NodeStatistics*, const BinContext*) noexcept nogil

# What a file in criteria/ registers. Functions that it does not need are NULL.
cdef struct Criterion:
    bint is_quadratic  # the cost is a squared error, of targets or of class indicators
    bint is_logarithmic  # the cost depends on ratios, so targets are not centered
    bint has_exact_mean_order  # with one statistic, a best subset is a prefix in order of mean
    int cost_degree  # the power of the targets' scale in a cost
    double class_impurity_scale
    const Criterion* zero_gain_fallback  # chooses among splits that all gain nothing

    # Return the last argument plus the cost of `count` class weights, given the heaviest and sum.
    double (*add_class_cost)(const double*, int, int, double, double) noexcept nogil
    # Set node.cost for regression, if it is not the squared error.
    int (*compute_cost)(NodeStatistics*, NodeRows*, const Node*, Workspace*) except -1 nogil
    void (*prepare_search)(NodeStatistics*) noexcept nogil
    int (*set_exact_category_keys)(SubsetSearch*) except -1 nogil

    # An additive criterion passes its formulas to `scan_bins` and to `score_candidates`.
    void (*scan_histogram)(const NodeStatistics*, BlockState*, double, Vec*) noexcept nogil
    double (*score_batch)(const NodeStatistics*, const CandidateBatch*) noexcept nogil

    # A row-based criterion needs more than sums.
    bint is_row_based
    int (*prepare_rows)(NodeStatistics*, NodeRows*, Node*, Workspace*) except -1 nogil
    int (*compute_feature_bounds)(
        const NodeStatistics*, const NodeRows*, BlockState*, int, double*, double*, Workspace*
    ) except -1 nogil
    int (*score_sorted_rows)(
        const NodeStatistics*, const NodeRows*, SortedScan*, double, Workspace*
    ) except -1 nogil
    int (*prepare_categories)(SubsetSearch*) except -1 nogil
    int (*compute_subset_costs)(const SubsetSearch*, SideCost*) except -1 nogil
    int (*set_category_keys)(SubsetSearch*, int) except -1 nogil
    double (*get_robust_target)(const NodeRows*, Py_ssize_t, int) noexcept nogil
