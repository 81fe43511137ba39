# Search one feature whose codes are exact ranks: sum the rows by code, and scan only the codes that
# occur. There are no bins to plan and no bounds, so the cost follows the node's rows.

cdef enum:
    BITMAP_WORDS = 1024  # a bit per code, and then a bit per word
    MAX_RENUMBERED_ROWS = 128  # up to here, comparing all pairs is faster than a bitmap
    SUM_COPIES = 4
    CODES_PER_VECTOR = CODE_ROWS * LANES


cdef inline bint repays_sum_copies(const NodeRows* rows, Py_ssize_t n_codes) noexcept nogil:
    return rows.count >= 2 * SUM_COPIES * (n_codes + 4)


cdef int search_by_counting(
    const NodeStatistics* node, const NodeRows* rows, int feature, int order,
    SplitSelector* selector, Workspace* workspace,
) except -1 nogil:
    cdef const QuantizedData* data = &node.config.data
    cdef Py_ssize_t i, n_codes = data.columns[feature].n_codes
    cdef Py_ssize_t copy_count = SUM_COPIES if repays_sum_copies(rows, n_codes) else 1
    cdef uint64_t* bitmap = <uint64_t*>get_zeroed_buffer(
        workspace, CODE_SUMS,
        8 * (BITMAP_WORDS + 16) + copy_count * (n_codes + 1) * sizeof(RowStatistics),
    )
    cdef RowStatistics* sums = <RowStatistics*>(bitmap + BITMAP_WORDS + 16)
    cdef Py_ssize_t capacity = min(rows.count, n_codes) + 2 * LANES
    cdef double* weights = get_doubles(workspace, CANDIDATE_GAINS, 5 * capacity)
    cdef double* targets = weights + capacity
    cdef double* gains = targets + capacity
    cdef int32_t* ranks = <int32_t*>(gains + 2 * capacity)
    cdef Py_ssize_t count = 0
    cdef RowStatistics total = RowStatistics(0, 0), missing = total
    cdef bint is_renumbered = rows.count <= min(n_codes, <Py_ssize_t>MAX_RENUMBERED_ROWS)
    cdef const int16_t* codes = gather_column(data, rows, feature, workspace)
    if is_renumbered:
        count = sum_rows_by_node_rank(node, rows, codes, sums, ranks)
        if count < rows.count:
            missing = sums[count]
        for i in range(count):
            add_statistics(&total, sums[i], 1)
            weights[i], targets[i] = total.weight, total.weighted_target
        memset(sums, 0, rows.count * sizeof(RowStatistics))
    else:
        if n_codes <= 2 * rows.count:
            if copy_count > 1:
                sum_rows_in_copies(node, rows, codes, n_codes, sums)
            else:
                sum_rows_by_code(node, rows, codes, n_codes, sums, 0, NULL)
            for i in range(n_codes):
                ranks[count] = i
                count += sums[i].weight > 0
        else:
            sum_rows_by_code(node, rows, codes, n_codes, sums, 0, bitmap)
            count = list_set_bits(bitmap, n_codes, ranks)
        for i in range(count):
            add_statistics(&total, sums[ranks[i]], 1)
            sums[ranks[i]] = RowStatistics(0, 0)
            weights[i], targets[i] = total.weight, total.weighted_target
        missing, sums[n_codes] = sums[n_codes], RowStatistics(0, 0)
    if count + (missing.weight > 0) < 2:
        return 0
    ranks[count] = MISSING_CODE - FIRST_CODE
    (<Vec*>(weights + count))[0] = splat(0)  # an empty side is never allowed

    cdef double* missing_left = gains + capacity if missing.weight > 0 else NULL
    cdef Vec maximum = score_left_sums(node, weights, targets, RowStatistics(0, 0), count, gains)
    if missing_left != NULL:
        (<Vec*>(weights + count))[0] = splat(-missing.weight)
        maximum = vmax(
            score_left_sums(node, weights, targets, missing, count, missing_left), maximum
        )
    cdef double max_gain = reduce_max(maximum), threshold = get_tie_threshold(selector, max_gain)
    if max_gain < threshold:
        return 0
    cdef Side side = UNDECIDED
    cdef SplitInfo* best = &selector.best
    i = find_first_candidate(gains, missing_left, 1, threshold, &side)
    if update_best_split(
        selector, order, feature, 0, max_gain, (missing_left if side == LEFT else gains)[i]
    ):
        best.kind, best.missing_side = BY_EXACT_CODE, side
        best.low_code = FIRST_CODE + ranks[i]
        while is_renumbered and i + 1 < count and weights[i + 1] == weights[i]:
            i += 1
        best.high_code = FIRST_CODE + ranks[i + 1]
    return 0


cdef inline const int16_t* gather_column(
    const QuantizedData* data, const NodeRows* rows, int feature, Workspace* workspace
) except NULL nogil:
    """A pass of its own, so that no sum waits for a cache miss. Two vectors of padding follow."""
    cdef int16_t* codes = <int16_t*>get_buffer(
        workspace, RUN_CODES, 2 * rows.count + 2 * sizeof(Codes)
    )
    cdef const int16_t* source = data.codes + feature
    cdef const int32_t* indices = rows.indices
    cdef Py_ssize_t i, j, stride = data.X.n_columns, n = rows.count
    for i in range(n // 4):
        for j in range(4):
            codes[4 * i + j] = source[indices[4 * i + j] * stride]
    for i in range(n - n % 4, n):
        codes[i] = source[indices[i] * stride]
    memset(codes + rows.count, 0, 2 * sizeof(Codes))
    return codes


cdef inline void sum_rows_by_code(
    const NodeStatistics* node, const NodeRows* rows, const int16_t* codes, size_t n_codes,
    RowStatistics* sums, size_t copy_stride, uint64_t* bitmap,
) noexcept nogil:
    """Missing values follow the last code. Unless `bitmap` is NULL, also mark the codes there."""
    cdef const RowStatistics* statistics = rows.statistics
    cdef double increment = node.count_increment
    cdef Py_ssize_t i, j, n = rows.count
    cdef size_t[SUM_COPIES] ranks
    for i in range(n // SUM_COPIES):
        for j in range(SUM_COPIES):  # loaded first, so that none waits for a store's address
            ranks[j] = min(<size_t>(codes[j] - FIRST_CODE), n_codes)
        for j in range(SUM_COPIES):
            add_pair(
                &sums[ranks[j] + j * copy_stride].weight,
                load_incremented_pair(&statistics[j].weight, increment),
            )
            if bitmap != NULL:
                set_bit(bitmap, ranks[j])
        codes, statistics = codes + SUM_COPIES, statistics + SUM_COPIES
    for j in range(n % SUM_COPIES):
        ranks[0] = min(<size_t>(codes[j] - FIRST_CODE), n_codes)
        add_pair(&sums[ranks[0]].weight, load_incremented_pair(&statistics[j].weight, increment))
        if bitmap != NULL:
            set_bit(bitmap, ranks[0])


cdef inline void sum_rows_in_copies(
    const NodeStatistics* node, const NodeRows* rows, const int16_t* codes, size_t n_codes,
    RowStatistics* sums,
) noexcept nogil:
    """Successive rows use different copies, so that those of a common code do not queue up."""
    cdef size_t copy, i, stride = n_codes + 1
    sum_rows_by_code(node, rows, codes, n_codes, sums, stride, NULL)
    for copy in range(1, SUM_COPIES):
        for i in range(stride):
            add_statistics(&sums[i], sums[copy * stride + i], 1)
    memset(sums + stride, 0, (SUM_COPIES - 1) * stride * sizeof(RowStatistics))


cdef inline Py_ssize_t sum_rows_by_node_rank(
    const NodeStatistics* node, const NodeRows* rows, const int16_t* codes, RowStatistics* sums,
    int32_t* column_ranks,
) noexcept nogil:
    """Sum each row at the number of rows with a lower code. Return how many are not missing.

    Equal codes leave the entries after theirs empty, so the first of equal gains is a real one.
    """
    cdef int16_t[MAX_RENUMBERED_ROWS + 2 * CODES_PER_VECTOR] node_ranks
    cdef const RowStatistics* statistics = rows.statistics
    cdef Py_ssize_t i, j, rank, n = rows.count, n_present = n
    cdef double increment = node.count_increment
    cdef Codes other, first, second
    for i in range((n + 2 * CODES_PER_VECTOR - 1) // (2 * CODES_PER_VECTOR)):
        first = second = broadcast_code(0)
        for j in range(n):
            other = splat_code(codes[j])
            first = count_less(first, other, (<Codes*>codes)[2 * i])
            second = count_less(second, other, (<Codes*>codes)[2 * i + 1])
        (<Codes*>node_ranks)[2 * i], (<Codes*>node_ranks)[2 * i + 1] = first, second
    for i in range(n):
        rank = node_ranks[i]
        column_ranks[rank] = codes[i] - FIRST_CODE
        add_pair(&sums[rank].weight, load_incremented_pair(&statistics[i].weight, increment))
        if codes[i] == MISSING_CODE:
            n_present = rank
    return n_present


cdef inline Codes splat_code(int16_t code) noexcept nogil:
    """As `broadcast_code`, in the form that compiles to one instruction inside a loop."""
    cdef int16_t[CODES_PER_VECTOR] codes
    cdef int i
    for i in range(CODES_PER_VECTOR):
        codes[i] = code
    return (<Codes*>codes)[0]


cdef inline void set_bit(uint64_t* bitmap, size_t index) noexcept nogil:
    bitmap[index >> 6] |= <uint64_t>1 << (index & 63)
    bitmap[BITMAP_WORDS + (index >> 12)] |= <uint64_t>1 << (index >> 6 & 63)


cdef inline Py_ssize_t list_set_bits(
    uint64_t* bitmap, Py_ssize_t stop, int32_t* out
) noexcept nogil:
    """List the set bits below `stop` in order, and clear the bitmap."""
    cdef int32_t[BITMAP_WORDS + 1] indices  # of the words that are not 0
    cdef uint64_t[BITMAP_WORDS + 1] words
    cdef Py_ssize_t group, index, is_last, n_words = 0, count = 0, k = 0
    cdef uint64_t bits
    for group in range((stop >> 12) + 1):
        bits, bitmap[BITMAP_WORDS + group] = bitmap[BITMAP_WORDS + group], 0
        while bits:
            index, bits = 64 * group + count_trailing_zeros(bits), bits & (bits - 1)
            indices[n_words], words[n_words], bitmap[index] = 64 * index, bitmap[index], 0
            n_words += 1
    # One loop for all words: a loop over the few bits of each would be mispredicted at its end.
    words[n_words] = 0
    bits = words[0]
    while k < n_words:
        out[count] = indices[k] + count_trailing_zeros(bits)
        bits &= bits - 1
        is_last = bits == 0
        bits |= words[k + 1] & -<uint64_t>is_last
        count, k = count + 1, k + is_last
    return count - (out[count - 1] == stop)
