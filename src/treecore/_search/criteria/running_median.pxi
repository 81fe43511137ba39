# A weighted median that follows rows as they are inserted, through a 16-way tree of sums by rank:
# O(log n) per row at worst.

cdef enum:
    FAN_OUT_BITS = 4
    MAX_TREE_LEVELS = 8

cdef struct RankedRow:
    RowStatistics statistics
    double target  # scaled
    int32_t index
    int32_t first_rank  # with this target, so that the median need not step through ties

cdef struct RunningMedian:
    RowStatistics* levels[MAX_TREE_LEVELS]  # an entry of level t sums 16**t ranks
    int n_levels
    Py_ssize_t rank
    RowStatistics below  # the ranks before `rank`
    RowStatistics total


cdef inline const RankedRow* get_ranked_rows(const NodeRows* rows, int output) noexcept nogil:
    return <const RankedRow*>rows.criterion_data + output * rows.stride


cdef int start_median(RunningMedian* median, Py_ssize_t size, Workspace* workspace) except -1 nogil:
    cdef RowStatistics* memory = <RowStatistics*>get_buffer(
        workspace, CRITERION_SUMS, 2 * (size + MAX_TREE_LEVELS) * sizeof(RowStatistics)
    )
    median.n_levels, median.rank = 0, 0
    median.below = median.total = RowStatistics(0, 0)
    while True:
        median.levels[median.n_levels] = memory
        memset(memory, 0, (size + 1) * sizeof(RowStatistics))
        median.n_levels += 1
        memory += size + 1
        size >>= FAN_OUT_BITS
        if size < 2:
            return 0


cdef inline RowStatistics* get_rank_sums(
    const RunningMedian* median, int level, Py_ssize_t rank
) noexcept nogil:
    return &median.levels[level][rank >> FAN_OUT_BITS * level]


cdef inline void insert_row(RunningMedian* median, const RankedRow* row) noexcept nogil:
    cdef RowStatistics statistics = row.statistics
    cdef int level
    for level in range(median.n_levels):
        add_statistics(get_rank_sums(median, level, row.first_rank), statistics, 1)
    add_statistics(&median.total, statistics, 1)
    add_statistics(&median.below, statistics, row.first_rank < median.rank)


cdef inline int find_highest_level(const RunningMedian* median, Py_ssize_t rank) noexcept nogil:
    """The highest level that has a boundary at `rank`."""
    cdef int level = 0
    while level + 1 < median.n_levels and not rank & ((<Py_ssize_t>16 << FAN_OUT_BITS * level) - 1):
        level += 1
    return level


cdef inline void seek_weight(RunningMedian* median, double weight, Py_ssize_t n) noexcept nogil:
    """Move to the first rank at which the rows so far weigh at least `weight`."""
    cdef Py_ssize_t rank = median.rank
    cdef RowStatistics below = median.below
    cdef int level
    while below.weight >= weight and rank:
        level = find_highest_level(median, rank)
        while level and below.weight - get_rank_sums(median, level, rank - 1).weight < weight:
            level -= 1
        rank -= <Py_ssize_t>1 << FAN_OUT_BITS * level
        add_statistics(&below, get_rank_sums(median, level, rank)[0], -1)
    while below.weight + median.levels[0][rank].weight < weight and rank + 1 < n:
        level = find_highest_level(median, rank)
        while level and (
            below.weight + get_rank_sums(median, level, rank).weight >= weight
            or rank + (<Py_ssize_t>1 << FAN_OUT_BITS * level) >= n
        ):
            level -= 1
        add_statistics(&below, get_rank_sums(median, level, rank)[0], 1)
        rank += <Py_ssize_t>1 << FAN_OUT_BITS * level
    median.rank, median.below = rank, below
