# Gather a node's entries of a sparse matrix, sorted by column and value. In what is gathered, an
# entry's `row` is an index among the node's rows.

cdef enum:
    # Times, relative to that of testing whether one entry of a column is in the node.
    ROW_LOOKUP_COST = 12
    ROW_COST = 8
    COLUMN_COST = 16
    SORT_COST = 6
    SUBSET_COST = 2  # per entry; set low, since a subset also spares the subtrees still to come

    LOAD_GROUP_SIZE = 4  # read before any is stored, so that no load waits for a store's address
    MIN_SUBSET_ROWS = 16
    MAX_INSERTION_SORT = 24
    MAX_RADIX_BITS = 11
    MAX_RADIX = 1 << MAX_RADIX_BITS

cdef struct EntryLoader:
    const SparseIndex* index
    const NodeRows* rows
    const Matrix* X
    const SparseEntry* entries  # those last gathered
    SubsetStack stack
    int64_t excess_cost  # that a subset would have saved, in the ancestors searched just before
    const int32_t* first_row  # of the last node
    const int32_t* last_row
    uint32_t* row_stamps  # by matrix row: first_stamp plus its index in the node, or else less
    uint32_t first_stamp
    uint32_t next_stamp
    bint has_stamps  # for the current node
    Py_ssize_t n_counted_rows
    int64_t n_counted_entries
    Buffer stamp_memory
    Buffer entry_memory
    Buffer sort_memory


cdef int start_loader(
    EntryLoader* loader, const QuantizedData* data, const NodeRows* rows
) except -1 nogil:
    cdef size_t size = data.X.n_rows * sizeof(uint32_t)
    loader.index, loader.rows, loader.X = data.sparse, rows, &data.X
    loader.first_row = loader.last_row = NULL
    loader.row_stamps = <uint32_t*>memset(reserve_buffer(&loader.stamp_memory, size), 0, size)
    loader.next_stamp = 1
    return start_subsets(&loader.stack, data.sparse, data.X.n_columns)


cdef void release_loader(EntryLoader* loader) noexcept nogil:
    release_subsets(&loader.stack)
    release_buffer(&loader.stamp_memory)
    release_buffer(&loader.entry_memory)
    release_buffer(&loader.sort_memory)


cdef inline bint has_more_entries(EntryLoader* loader, int64_t limit) noexcept nogil:
    """Whether the node has more than `limit` entries. Rows are counted only until it does."""
    cdef const int32_t* starts = loader.index.csr.row_starts
    cdef const int32_t* indices = loader.rows.indices
    cdef Py_ssize_t i = loader.n_counted_rows
    cdef int64_t total = loader.n_counted_entries
    while total <= limit and i < loader.rows.count:
        total += starts[indices[i] + 1] - starts[indices[i]]
        i += 1
    loader.n_counted_rows, loader.n_counted_entries = i, total
    return total > limit


cdef inline int64_t estimate_column_cost(const EntryLoader* loader, int column) noexcept nogil:
    cdef int64_t size = count_column_entries(&loader.stack, column)
    return min(size, ROW_LOOKUP_COST * loader.rows.count) + COLUMN_COST * (size > 0)


cdef void stamp_rows(EntryLoader* loader) noexcept nogil:
    cdef const int32_t* indices = loader.rows.indices
    cdef uint32_t* stamps = loader.row_stamps
    cdef Py_ssize_t i, n = loader.rows.count
    if loader.next_stamp >> 31:
        memset(stamps, 0, 4 * loader.X.n_rows)
        loader.next_stamp = 1
    cdef uint32_t first = loader.next_stamp
    for i in range(n):
        stamps[indices[i]] = first + i
    loader.first_stamp, loader.next_stamp, loader.has_stamps = first, first + n, True


cdef inline SparseEntry* reserve_entries(EntryLoader* loader, Py_ssize_t count) except NULL nogil:
    loader.entries = <SparseEntry*>reserve_buffer(
        &loader.entry_memory, (count + 1) * sizeof(SparseEntry)
    )
    return <SparseEntry*>loader.entries


cdef inline Py_ssize_t load_column(EntryLoader* loader, int column) except -1 nogil:
    """Gather the node's entries in one column, and return their number."""
    cdef const SubsetStack* stack = &loader.stack
    cdef Py_ssize_t size = count_column_entries(stack, column)
    if size > ROW_LOOKUP_COST * loader.rows.count:
        loader.excess_cost += ROW_LOOKUP_COST * loader.rows.count
        return load_column_by_rows(loader, column)
    return filter_entries(loader, stack.top.entries + stack.ranges[column].start * (size > 0), size)


cdef inline Py_ssize_t filter_entries(
    EntryLoader* loader, const SparseEntry* source, Py_ssize_t size
) except -1 nogil:
    """Gather those of `size` entries that are in the node, and return their number."""
    cdef Py_ssize_t i, j, count = 0
    if not loader.has_stamps:
        stamp_rows(loader)
    cdef SparseEntry* entries = reserve_entries(loader, size)
    cdef const uint32_t* stamps = loader.row_stamps
    cdef uint32_t first_stamp = loader.first_stamp
    cdef Py_ssize_t[LOAD_GROUP_SIZE] is_in_node
    for i in range(size // LOAD_GROUP_SIZE):
        for j in range(LOAD_GROUP_SIZE):
            is_in_node[j] = stamps[source[LOAD_GROUP_SIZE * i + j].row] >= first_stamp
        for j in range(LOAD_GROUP_SIZE):
            entries[count].row = LOAD_GROUP_SIZE * i + j  # until the last loop
            count += is_in_node[j]
    for i in range(size - size % LOAD_GROUP_SIZE, size):
        entries[count].row = i
        count += stamps[source[i].row] >= first_stamp
    for i in range(count):
        entries[i] = source[entries[i].row]
        entries[i].row = stamps[entries[i].row] - first_stamp
    loader.excess_cost += size - count + COLUMN_COST * (count == 0)
    return count


cdef Py_ssize_t load_column_by_rows(EntryLoader* loader, int column) except -1 nogil:
    """Bisect each row's entries."""
    cdef const SparseIndex* index = loader.index
    cdef Py_ssize_t i, entry, count = 0, n = loader.rows.count
    cdef SparseEntry* entries = reserve_entries(loader, n)
    for i in range(n):
        entry = find_entry(&index.csr, loader.rows.indices[i], column)
        if entry >= 0:
            entries[count] = SparseEntry(i, column, index.csr_value_ids[entry])
            count += 1
    cdef const SparseColumn* columns = index.columns + column
    return sort_loaded_entries(loader, count, columns.first_id, columns[1].first_id)


cdef inline void prefetch_row(const SparseIndex* index, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t line, entry
    for line in range(3):
        entry = min(index.csr.row_starts[row] + 16 * line, index.csr.row_starts[row + 1])
        prefetch(index.csr.columns + entry)
        prefetch(index.csr_value_ids + entry)


cdef Py_ssize_t load_rows(EntryLoader* loader, const int32_t* column_orders) except -1 nogil:
    """Gather the node's entries in the columns whose order is not -1, and return their number."""
    cdef const SparseIndex* index = loader.index
    cdef const int32_t* indices = loader.rows.indices
    cdef const int32_t* starts = index.csr.row_starts
    cdef const int32_t* columns = index.csr.columns
    cdef const int32_t* value_ids = index.csr_value_ids
    cdef Py_ssize_t i, k, count = 0, n = loader.rows.count
    has_more_entries(loader, index.n_entries)
    cdef SparseEntry* entries = reserve_entries(loader, loader.n_counted_entries)
    for i in range(n):
        prefetch_row(index, indices[min(i + 4, n - 1)])
        for k in range(starts[indices[i]], starts[indices[i] + 1]):
            if column_orders[columns[k]] >= 0:
                entries[count] = SparseEntry(i, columns[k], value_ids[k])
                count += 1
    loader.excess_cost += loader.n_counted_entries + SORT_COST * count
    return sort_loaded_entries(loader, count, 0, index.columns[loader.X.n_columns].first_id)


cdef Py_ssize_t sort_loaded_entries(
    EntryLoader* loader, Py_ssize_t count, int32_t first_id, int32_t stop_id
) except -1 nogil:
    """Sort by value id, which is in the given range, and return `count`."""
    cdef SparseEntry* entries = <SparseEntry*>loader.entry_memory.start
    cdef SparseEntry entry
    cdef Py_ssize_t i, j
    cdef int id_bits = 1, digit_bits = 5, n_passes
    if count <= MAX_INSERTION_SORT:
        for i in range(1, count):
            entry, j = entries[i], i
            while j and entry.value_id < entries[j - 1].value_id:
                entries[j] = entries[j - 1]
                j -= 1
            entries[j] = entry
        return count
    while (stop_id - first_id) >> id_bits:
        id_bits += 1
    while digit_bits < MAX_RADIX_BITS and count >> digit_bits:
        digit_bits += 1
    n_passes = (id_bits + digit_bits - 1) // digit_bits
    digit_bits = (id_bits + n_passes - 1) // n_passes
    for i in range(n_passes):
        loader.entry_memory, loader.sort_memory = loader.sort_memory, loader.entry_memory
        entries = reserve_entries(loader, count)
        sort_by_digit(
            <SparseEntry*>loader.sort_memory.start, entries, count, first_id, i * digit_bits,
            digit_bits,
        )
    return count


cdef inline void sort_by_digit(
    const SparseEntry* entries, SparseEntry* out, Py_ssize_t count, int32_t first_id, int shift,
    int bits,
) noexcept nogil:
    """One pass of a radix sort."""
    cdef int32_t[MAX_RADIX] starts
    cdef int32_t total = 0, mask = (1 << bits) - 1
    cdef int32_t[LOAD_GROUP_SIZE] indices
    cdef Py_ssize_t i, j, n_grouped = count - count % LOAD_GROUP_SIZE
    memset(starts, 0, sizeof(int32_t) << bits)
    for i in range(count // LOAD_GROUP_SIZE):
        for j in range(LOAD_GROUP_SIZE):
            indices[j] = (entries[LOAD_GROUP_SIZE * i + j].value_id - first_id) >> shift & mask
        for j in range(LOAD_GROUP_SIZE):
            starts[indices[j]] += 1
    for i in range(n_grouped, count):
        starts[(entries[i].value_id - first_id) >> shift & mask] += 1
    for i in range(mask + 1):
        starts[i], total = total, total + starts[i]
    for i in range(count // LOAD_GROUP_SIZE):
        for j in range(LOAD_GROUP_SIZE):
            indices[j] = (entries[LOAD_GROUP_SIZE * i + j].value_id - first_id) >> shift & mask
        for j in range(LOAD_GROUP_SIZE):
            indices[j] = take_position(starts + indices[j])
        for j in range(LOAD_GROUP_SIZE):
            out[indices[j]] = entries[LOAD_GROUP_SIZE * i + j]
    for i in range(n_grouped, count):
        out[take_position(starts + ((entries[i].value_id - first_id) >> shift & mask))] = entries[i]


cdef inline int32_t take_position(int32_t* cursor) noexcept nogil:
    cursor[0] += 1
    return cursor[0] - 1


cdef inline Py_ssize_t load_features(
    EntryLoader* loader, const int32_t* feature_indices
) except -1 nogil:
    """Gather the node's entries in the columns whose index is not -1, and perhaps in the others."""
    cdef const EntrySubset* subset = loader.stack.top
    if loader.rows.count == loader.X.n_rows:  # so the two numberings of the rows agree
        loader.entries = loader.index.entries
        return loader.index.n_entries
    if has_more_entries(loader, subset.n_entries // SORT_COST):
        return filter_entries(loader, subset.entries, subset.n_entries)
    return load_rows(loader, feature_indices)


cdef inline int start_node_loading(
    EntryLoader* loader, const int32_t* feature_indices
) except -1 nogil:
    """Called for each new node. It gets a subset once the lack of one has cost enough."""
    cdef const NodeRows* rows = loader.rows
    cdef SubsetStack* stack = &loader.stack
    cdef Py_ssize_t count
    loader.has_stamps, loader.n_counted_rows, loader.n_counted_entries = False, 0, 0
    if loader.first_row == NULL or not loader.first_row <= rows.indices <= loader.last_row:
        loader.excess_cost = 0
    loader.first_row, loader.last_row = rows.indices, rows.indices + rows.count - 1
    pop_subsets(stack, rows)
    # The mean number of entries in a row spares most nodes from counting theirs.
    cdef double mean_count = <double>rows.count * loader.index.n_entries / loader.X.n_rows
    cdef int64_t limit = min(loader.excess_cost // SUBSET_COST, (3 * stack.top.n_entries - 1) // 4)
    if rows.count >= MIN_SUBSET_ROWS and mean_count < limit and not has_more_entries(loader, limit):
        count = load_features(loader, feature_indices)
        push_subset(stack, rows, loader.entries, count, loader.X.n_columns)
        loader.excess_cost = 0
    return 0
