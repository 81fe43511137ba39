# Stage 2: sum a node's rows by bin in each shard; add the shards; subtract for the sibling.

cdef enum:
    PREFETCH_DISTANCE = 32

# Up to CHUNK_ROWS rows, which can be read in order. There is memory for one more.
cdef struct Chunk:
    const Sums* sums
    const uint8_t* bins
    Py_ssize_t size
    Py_ssize_t row_stride  # of `bins`
    Py_ssize_t group_stride

# Up to GROUP_SIZE dense columns of a chunk.
cdef struct Group:
    Chunk chunk
    Sums* histogram
    const int32_t* offsets
    Py_ssize_t sign_offset  # a row of negative gradient is added this much further on


cdef void add_rows(
    const Booster* booster, Shard* shard, const int32_t* rows, Py_ssize_t count, Sums* histogram
) noexcept nogil:
    """Add increasing `rows` to `histogram`, and to the shard's `total` and `squares`."""
    cdef const BinnedData* data = &booster.data
    cdef Py_ssize_t size, group
    cdef Chunk chunk
    while count:
        size = min(count, <Py_ssize_t>CHUNK_ROWS)
        if rows[size - 1] - rows[0] == size - 1:
            chunk = Chunk(
                &booster.derivatives[rows[0]].sums,
                data.row_bins + <Py_ssize_t>rows[0] * data.n_dense, size, data.n_dense,
                data.group_width,
            )
        else:
            chunk = gather_chunk(booster, shard, rows, size, count)
        add_totals(chunk.sums, size, booster.scale.square_shift, shard)
        for group in range(data.n_groups):
            if data.sorted_rows == NULL:
                add_group(data, chunk, group, histogram, False)
            else:
                add_group(data, chunk, group, histogram, True)
        if data.listed_starts != NULL:
            add_listed_entries(data, chunk.sums, rows, size, histogram)
        rows, count = rows + size, count - size


cdef inline void add_totals(
    const Sums* sums, Py_ssize_t size, int square_shift, Shard* shard
) noexcept nogil:
    cdef Sums total = shard.total
    cdef int64_t squares = shard.squares
    cdef Py_ssize_t i
    for i in range(size):
        total = add_sums(total, sums[i])
        squares += (sums[i].gradient >> square_shift) * (sums[i].gradient >> square_shift)
    shard.total, shard.squares = total, squares


cdef inline Chunk gather_chunk(
    const Booster* booster, const Shard* shard, const int32_t* rows, Py_ssize_t size,
    Py_ssize_t count,
) noexcept nogil:
    """Copy the derivatives and the dense bins of the first `size` of `count` rows."""
    cdef const Derivatives* derivatives = booster.derivatives
    cdef const uint8_t* row_bins = booster.data.row_bins
    cdef const uint8_t* bins
    cdef Sums* chunk_sums = shard.chunk_sums
    cdef uint8_t* chunk_bins = shard.chunk_bins
    cdef Py_ssize_t i, group, row, n_dense = booster.data.n_dense
    cdef Py_ssize_t n_groups = booster.data.n_groups, width = booster.data.group_width
    for i in range(size):
        row = rows[min(i + PREFETCH_DISTANCE, count - 1)]
        prefetch(&derivatives[row])
        prefetch(row_bins + row * n_dense)
        prefetch(row_bins + row * n_dense + n_dense)
        chunk_sums[i], bins = derivatives[rows[i]].sums, row_bins + rows[i] * n_dense
        for group in range(n_groups):
            memcpy(chunk_bins + 8 * (group * GROUP_STRIDE + i), bins + group * width, 8)
    return Chunk(chunk_sums, chunk_bins, size, 8, 8 * GROUP_STRIDE)


cdef inline void add_group(
    const BinnedData* data, Chunk chunk, Py_ssize_t index, Sums* histogram, bint is_exact
) noexcept nogil:
    """Each call has a constant width, so that its loop is unrolled."""
    cdef Py_ssize_t first = index * data.group_width
    cdef Py_ssize_t width = min(data.n_dense - first, <Py_ssize_t>data.group_width)
    chunk.bins += index * chunk.group_stride
    cdef Group columns = Group(
        chunk, histogram, data.dense_offsets + first, data.n_bins if is_exact else 0
    )
    if width == 8:
        add_columns(columns, 8)
    elif width == 7:
        add_columns(columns, 7)
    elif width == 6:
        add_columns(columns, 6)
    elif width == 5:
        add_columns(columns, 5)
    elif width == 4:
        add_columns(columns, 4)
    elif width == 3:
        add_columns(columns, 3)
    elif width == 2:
        add_columns(columns, 2)
    else:
        add_columns(columns, 1)


cdef inline void add_columns(Group group, Py_ssize_t width) noexcept nogil:
    """A row's bins are loaded a step early: some CPUs hold a load until all store addresses before
    it are known, and those would otherwise wait for the previous load.
    """
    cdef IntegerPair* starts[GROUP_SIZE]
    cdef IntegerPair pair
    cdef const Sums* sums = group.chunk.sums
    cdef uint64_t bins, next_bins = read_word(group.chunk.bins)
    cdef Py_ssize_t i, j, offset, next_offset = group.sign_offset & sums[0].gradient >> 63
    for j in range(width):
        starts[j] = <IntegerPair*>pin_to_register(<double*>(group.histogram + group.offsets[j]))
    for i in range(group.chunk.size):
        pair, bins, offset = (<const IntegerPair*>sums)[i], next_bins, next_offset
        next_bins = read_word(group.chunk.bins + (i + 1) * group.chunk.row_stride)
        next_offset = group.sign_offset & sums[i + 1].gradient >> 63
        for j in range(width):
            add_integer_pair(starts[j] + (offset + <Py_ssize_t>(bins >> 8 * j & 255)), pair)


cdef void add_listed_entries(
    const BinnedData* data, const Sums* sums, const int32_t* rows, Py_ssize_t size, Sums* histogram
) noexcept nogil:
    cdef const int32_t* bins = data.listed_bins
    cdef IntegerPair* start
    cdef IntegerPair pair
    cdef Py_ssize_t i, entry
    for i in range(size):
        pair, start = (<const IntegerPair*>sums)[i], <IntegerPair*>histogram
        if data.sorted_rows != NULL and sums[i].gradient < 0:
            start += data.n_bins
        for entry in range(data.listed_starts[rows[i]], data.listed_starts[rows[i] + 1]):
            add_integer_pair(start + bins[entry], pair)


cdef inline void move_sums(Sums* source, Sums* target, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        target[i] = add_sums(target[i], source[i])
        source[i] = Sums(0, 0)


cdef inline void subtract_bins(Sums* total, const Sums* part, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(2 * count):
        (<int64_t*>total)[i] -= (<const int64_t*>part)[i]


cdef void update_excursions(const Booster* booster, const Column* column) noexcept nogil:
    """A bin's running sum stays between the sums of its negative and its positive gradients.

    The larger child's running sum is also its parent's less the smaller's, so it keeps most of
    what refinement has found out about the parent.
    """
    cdef Py_ssize_t i, n_bins = booster.data.n_bins
    cdef const Sums* positive = booster.shards[0].histogram + column.offset
    cdef Excursion* signed_sums = booster.smaller.memory.signed_sums + column.offset
    cdef Excursion* excursions = booster.smaller.memory.excursions + column.offset
    cdef const Excursion* part = signed_sums
    for i in range(column.n_bins):
        signed_sums[i] = Excursion(positive[n_bins + i].gradient, positive[i].gradient)
    memcpy(excursions, signed_sums, column.n_bins * sizeof(Excursion))
    if booster.larger == NULL:
        return
    signed_sums = booster.larger.memory.signed_sums + column.offset
    excursions = booster.larger.memory.excursions + column.offset
    for i in range(column.n_bins):
        signed_sums[i].low -= part[i].low
        signed_sums[i].high -= part[i].high
        excursions[i].low = max(signed_sums[i].low, excursions[i].low - part[i].high)
        excursions[i].high = min(signed_sums[i].high, excursions[i].high - part[i].low)


cdef void reduce_column(const Booster* booster, const Column* column) noexcept nogil:
    """Move a column from the shards' histograms to the smaller node's; update the larger's."""
    cdef Py_ssize_t i, half, size = column.n_bins + 1, n_bins = booster.data.n_bins
    cdef Py_ssize_t n_halves = 1 + (booster.data.sorted_rows != NULL)
    cdef Sums* source = booster.shards[0].histogram + column.offset
    cdef Sums* target = booster.smaller.memory.histogram + column.offset
    cdef Sums total
    cdef IntegerPair running
    for i in range(1, booster.n_active_shards):
        for half in range(n_halves):
            move_sums(
                booster.shards[i].histogram + column.offset + half * n_bins,
                source + half * n_bins, size,
            )
    if column.is_refinable:
        update_excursions(booster, column)
    if n_halves > 1:
        move_sums(source + n_bins, source, size)
    if column.bins == NULL:
        total = booster.smaller.total
        for i in range(size):
            total = subtract_sums(total, source[i])
        source[column.default_bin] = add_sums(source[column.default_bin], total)
    if column.is_category:
        memcpy(target, source, size * sizeof(Sums))
    else:
        memset(&running, 0, sizeof(running))
        for i in range(column.n_bins):
            add_integer_pair(&running, (<const IntegerPair*>source)[i])
            (<IntegerPair*>target)[i] = running
        target[column.n_bins] = source[column.n_bins]
    memset(source, 0, size * sizeof(Sums))
    if booster.larger != NULL:
        subtract_bins(booster.larger.memory.histogram + column.offset, target, size)
