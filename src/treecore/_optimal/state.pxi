# The records of the search.

cdef enum:
    MAX_DEPTH = 8
    MAX_BISECTIONS = 66  # two nested bisections at least halve an interval of up to 2**31 rows
    WORK_PER_POLL = 4_000_000  # values read between two checks of the deadline and of Ctrl-C

cdef enum Criterion:
    SQUARED_ERROR
    GINI
    ZERO_ONE
    COST_MATRIX

cdef struct Row:
    double weight  # an integer; 0 for a row that only counts towards the leaf limits
    double target  # a standardized value, or a class code

cdef struct Split:
    int32_t feature  # -1 at a leaf
    int32_t rank  # the greatest that goes left

cdef struct Problem:
    Criterion criterion
    int channel_count  # the classes; or 3, for the sums of w, w * y and w * y * y
    int feature_count
    Py_ssize_t row_count
    const int32_t* ranks  # feature_count x row_count
    const double* cost_matrix
    double alpha
    double tolerance
    const Row* rows  # with their full weights
    Py_ssize_t min_leaf_rows
    double min_leaf_weight
    double max_weight
    const double* inverse_weights  # by class, of its greatest and its least positive row weight

cdef struct Node:
    const int32_t* order  # feature_count x row_count row indices, by increasing rank
    const Row* rows  # by row index
    Py_ssize_t row_count
    Py_ssize_t weightless_row_count  # at most
    bint has_leaf_limits
    int depth  # the most splits on a path from the node

# One child of a cut, as ranges of positions in the node's order of `feature`.
cdef struct Side:
    int feature
    bint is_right
    Py_ssize_t start
    Py_ssize_t stop
    Py_ssize_t outer_start  # the outer range has the rows that count towards the leaf limits
    Py_ssize_t outer_stop
    const double* outer_histogram  # at depth 2, of the rows left of the outer range's boundary

# The state of one minimization, and then its result.
cdef struct Search:
    double cutoff  # the caller has no use for a tree that costs this much
    double slack  # nor for an improvement smaller than this
    double cost  # of `tree`
    double bound  # a lower bound on the cost of the trees examined or pruned so far
    Split* tree  # in preorder, with room for a complete tree

# An evaluated cut, at one end of an interval.
cdef struct Endpoint:
    Py_ssize_t cut
    double[2] bounds  # on the cost of the left and the right subtree
    double* data  # at depth 2, the left histogram; deeper, each side's bounds by root feature

cdef struct FeatureBins:
    int count
    int mode  # a bin with so many rows that it is computed by subtraction; or -1
    Py_ssize_t offset  # of the first bin in a histogram
    int32_t* starts  # count + 1 positions in the node's order

# A group of LANES features, whose bins are interleaved in a histogram.
cdef struct Block:
    int bin_count
    bint has_mode
    Py_ssize_t first_bin

cdef struct Binning:
    FeatureBins* features
    Block* blocks
    int block_count
    Py_ssize_t bin_size  # a bin of several ranks has under twice this many rows
    Py_ssize_t bin_count  # summed over the blocks
    Py_ssize_t sums_size  # in doubles: the bins, and then the totals
    bint has_counts  # whether a histogram continues with row counts, laid out as its first channel
    Py_ssize_t histogram_size
    uint32_t* offsets  # for each row, those of its bins in a histogram
    int32_t* offset_counts
    Vec* interior_penalties  # by bin: 0 if it has a cut inside, else infinity
    double* total_histogram
    double* empty_histogram

# What `scan_blocks` computes for one side.
cdef struct Scan:
    Vec* prefix_sums  # by bin and channel, including the bin
    Vec* edge_costs  # by bin, of the cut after it
    Vec* bin_bounds  # by bin, on the cost of the cuts inside it
    Vec* min_edge_costs  # by block
    Vec* min_bin_bounds
    Vec* totals  # by channel, as are the two scratch arrays
    Vec* left_sums
    Vec* right_sums
    int32_t* cuts  # inside the bin that `search_bin` is in
    Vec* cut_sums  # by LANES cuts and channel

cdef enum:  # the buffers of one depth
    ORDER
    ROWS
    MEMBERSHIP
    TREES
    FEATURE_ORDER
    END_DATA
    BINS
    BIN_OFFSETS
    HISTOGRAMS
    BISECTION_DATA
    BUFFER_COUNT = BISECTION_DATA + MAX_BISECTIONS + 1

cdef struct Workspace:
    Problem problem
    Binning binning  # of the one active node of depth 1 or 2
    Scan scan
    Buffer[MAX_DEPTH + 1][BUFFER_COUNT] buffers
    double deadline
    Py_ssize_t work
    bint is_timed_out


cdef inline void* get_buffer(
    Workspace* workspace, const Node* node, int name, size_t size
) except NULL nogil:
    return reserve_buffer(&workspace.buffers[node.depth][name], size)


cdef int record_work(Workspace* workspace, Py_ssize_t value_count) except -1 nogil:
    workspace.work += value_count
    if workspace.work >= WORK_PER_POLL:
        workspace.work = 0
        with gil:
            check_cancellation()
            workspace.is_timed_out = monotonic() >= workspace.deadline
    return 0


cdef inline double get_limit(const Search* search) noexcept nogil:
    """Candidates whose bound reaches this are pruned."""
    return min(search.cutoff, search.cost - search.slack)


cdef inline const int32_t* get_order(const Node* node, int feature) noexcept nogil:
    return node.order + feature * node.row_count


cdef inline const int32_t* get_ranks(const Problem* problem, int feature) noexcept nogil:
    return problem.ranks + feature * problem.row_count


cdef Py_ssize_t find_run_end(
    const int32_t* order, const int32_t* ranks, Py_ssize_t position, Py_ssize_t end
) noexcept nogil:
    """Return the last position towards `end`, which is excluded, with the rank at `position`."""
    cdef int32_t rank = ranks[order[position]]
    cdef Py_ssize_t middle = position + (1 if end > position else -1)
    while middle != end and middle != position:
        if ranks[order[middle]] == rank:
            position = middle
        else:
            end = middle
        middle = (position + end) // 2
    return position
