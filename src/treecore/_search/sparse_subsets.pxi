# Copies of the entries of some ancestors of a node, so that a column is read without passing over
# the rest of the matrix. The copies are nested, so they form a stack with the matrix at its bottom.

cdef enum:
    MAX_SUBSETS = 80  # each has at most three quarters of the entries of the one below

# Where a column's entries are in the highest subset that has any.
cdef struct ColumnRange:
    int32_t start
    int32_t count

cdef struct SavedRange:
    int32_t column
    int32_t level
    ColumnRange range

cdef struct EntrySubset:
    const int32_t* first_row  # the node's range of the tree's row indices
    const int32_t* last_row
    const SparseEntry* entries
    Py_ssize_t n_entries
    SavedRange* saved_ranges  # what this subset replaced
    Py_ssize_t n_saved_ranges
    Buffer memory

cdef struct SubsetStack:
    EntrySubset[MAX_SUBSETS] subsets
    EntrySubset* top
    int level  # of the top
    ColumnRange* ranges  # by column, as is the next
    uint8_t* levels  # of the subset that a range refers to
    Buffer memory


cdef int start_subsets(SubsetStack* stack, const SparseIndex* index, int n_columns) except -1 nogil:
    cdef int32_t column, start
    stack.top, stack.level = stack.subsets, 0
    stack.top.entries, stack.top.n_entries = index.entries, index.n_entries
    cdef size_t size = n_columns * (sizeof(ColumnRange) + sizeof(uint8_t))
    stack.ranges = <ColumnRange*>reserve_buffer(&stack.memory, size)
    stack.levels = <uint8_t*>memset(stack.ranges + n_columns, 0, n_columns)
    for column in range(n_columns):
        start = index.columns[column].first_entry
        stack.ranges[column] = ColumnRange(start, index.columns[column + 1].first_entry - start)
    return 0


cdef void release_subsets(SubsetStack* stack) noexcept nogil:
    cdef int level
    release_buffer(&stack.memory)
    for level in range(MAX_SUBSETS):
        release_buffer(&stack.subsets[level].memory)


cdef inline bint has_column(const SubsetStack* stack, int column) noexcept nogil:
    """False only if the top subset has no entry in the column."""
    return stack.levels[column] == stack.level


cdef inline void prefetch_column(const SubsetStack* stack, int column) noexcept nogil:
    cdef const char* first = <const char*>(stack.top.entries + stack.ranges[column].start)
    cdef size_t line, size = stack.ranges[column].count * sizeof(SparseEntry)
    for line in range(4):
        prefetch(first + min(64 * line, size))


cdef inline Py_ssize_t count_column_entries(const SubsetStack* stack, int column) noexcept nogil:
    return stack.ranges[column].count * has_column(stack, column)


cdef int push_subset(
    SubsetStack* stack, const NodeRows* rows, const SparseEntry* entries, Py_ssize_t count,
    Py_ssize_t n_columns,
) except -1 nogil:
    """`entries` are all of a node's, with indices among its `rows`."""
    cdef EntrySubset* subset = stack.top + 1
    cdef size_t max_saved = min(count, n_columns) + 1
    cdef size_t size = count * sizeof(SparseEntry) + max_saved * sizeof(SavedRange)
    cdef SparseEntry* copies = <SparseEntry*>reserve_buffer(&subset.memory, size)
    cdef SavedRange* saved = <SavedRange*>(copies + count)
    cdef const int32_t* indices = rows.indices
    cdef Py_ssize_t i, n_saved = 0
    cdef int32_t start, column = -1
    for i in range(count):
        copies[i] = SparseEntry(indices[entries[i].row], entries[i].column, entries[i].value_id)
        saved[n_saved].range.start = i  # of each column's entries, until the next loop
        n_saved += entries[i].column != column
        column = entries[i].column
    saved[n_saved].range.start = count
    stack.top, stack.level = subset, stack.level + 1
    for i in range(n_saved):
        start = saved[i].range.start
        column = copies[start].column
        saved[i] = SavedRange(column, stack.levels[column], stack.ranges[column])
        stack.ranges[column] = ColumnRange(start, saved[i + 1].range.start - start)
        stack.levels[column] = stack.level
    subset.first_row, subset.last_row = indices, indices + rows.count - 1
    subset.entries, subset.n_entries = copies, count
    subset.saved_ranges, subset.n_saved_ranges = saved, n_saved
    return 0


cdef inline void pop_subsets(SubsetStack* stack, const NodeRows* rows) noexcept nogil:
    """Remove the subsets that do not contain the rows."""
    cdef const SavedRange* saved
    cdef Py_ssize_t i
    while stack.level and not (
        stack.top.first_row <= rows.indices and rows.indices + rows.count - 1 <= stack.top.last_row
    ):
        for i in range(stack.top.n_saved_ranges):
            saved = &stack.top.saved_ranges[i]
            stack.ranges[saved.column], stack.levels[saved.column] = saved.range, saved.level
        stack.top, stack.level = stack.top - 1, stack.level - 1
