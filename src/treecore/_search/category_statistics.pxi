# Sum a node's rows by category. The missing values count as one more category.

cdef inline int reserve_categories(SubsetSearch* search, Py_ssize_t capacity) except -1 nogil:
    cdef size_t entry_size = 2 * sizeof(SortEntry) + sizeof(int32_t) + 2
    search.sums = get_doubles(search.workspace, CATEGORY_SUMS, capacity * search.node.width)
    search.order = <SortEntry*>get_buffer(search.workspace, CATEGORY_LISTS, capacity * entry_size)
    search.categories = <int32_t*>(search.order + 2 * capacity)
    search.trial_sides = <uint8_t*>(search.categories + capacity)
    search.best_sides = search.trial_sides + capacity
    search.count, search.best_gain = 0, -1
    return 0


cdef inline int collect_categories_from_bins(
    SubsetSearch* search, const BlockState* state, int lane, bint is_scalar
) except -1 nogil:
    cdef const BinPlan* plan = &state.plan
    cdef int bin, k, count = 0, width = SCALAR_WIDTH if is_scalar else search.node.width
    cdef double* sums
    reserve_categories(search, plan.n_bins + 1)
    for bin in range(plan.n_bins + plan.has_missing):
        sums = search.sums + count * width
        for k in range(width):
            sums[k] = 0
        add_bin(search.node, state, lane, bin, sums, is_scalar)
        search.categories[count] = plan.lowest_codes[lane] - FIRST_CODE + bin
        if bin == plan.n_bins:
            search.categories[count] = state.block.features[lane].column.n_categories
        count += sums[WEIGHT] > 0
    search.count = count
    return 0


cdef inline int collect_categories_from_rows(
    SubsetSearch* search, const Feature* feature, bint is_scalar
) except -1 nogil:
    cdef const NodeStatistics* node = search.node
    cdef const NodeRows* rows = search.rows
    cdef Py_ssize_t i, category, n_categories = feature.column.n_categories + 1
    cdef Py_ssize_t k, count = 0, width = SCALAR_WIDTH if is_scalar else node.width
    cdef double* sums = <double*>get_zeroed_buffer(
        search.workspace, CODE_SUMS, n_categories * width * sizeof(double)
    )
    reserve_categories(search, min(rows.count, n_categories) + 1)
    cdef SortEntry* present = search.order
    cdef uint64_t mask = 0
    if n_categories <= 64:  # a bit for each lists them in order without a sort
        for i in range(rows.count):
            category = get_category(node, rows, i, feature)
            mask |= <uint64_t>1 << category
            add_row(node, rows, i, sums + category * width, is_scalar)
        while mask:
            present[count].key, mask = count_trailing_zeros(mask), mask & (mask - 1)
            count += 1
    else:
        for i in range(rows.count):
            category = get_category(node, rows, i, feature)
            present[count].key = category
            count += sums[category * width + COUNT] == 0
            add_row(node, rows, i, sums + category * width, is_scalar)
        sort_entries(present, present + count, count)
    for i in range(count):
        search.categories[i] = category = present[i].key
        for k in range(width):
            search.sums[i * width + k] = sums[category * width + k]
            sums[category * width + k] = 0
    search.count = count
    if not is_scalar and node.criterion.is_row_based:
        index_row_categories(search, feature)
        node.criterion.prepare_categories(search)
    return 0


cdef inline int collect_categories_by_counting(
    SubsetSearch* search, const Feature* feature
) except -1 nogil:
    """For a scalar quadratic node with many rows in each category. It reads no block."""
    cdef const NodeStatistics* node = search.node
    cdef Py_ssize_t category, n_categories = feature.column.n_categories
    cdef RowStatistics* sums = <RowStatistics*>get_zeroed_buffer(
        search.workspace, CODE_SUMS, SUM_COPIES * (n_categories + 1) * sizeof(RowStatistics)
    )
    cdef const int16_t* codes = gather_column(
        &node.config.data, search.rows, feature.index, search.workspace
    )
    cdef double* entry
    cdef Vec weight, count
    sum_rows_in_copies(node, search.rows, codes, n_categories, sums)
    reserve_categories(search, n_categories + 1)
    for category in range(n_categories + 1):
        weight, count = splat(sums[category].weight), splat(0)
        if node.count_increment:
            weight = unpack_count(weight, &count)
        entry, search.categories[search.count] = get_category_sums(search, search.count), category
        entry[COUNT], entry[WEIGHT] = get_first_lane(count), get_first_lane(weight)
        entry[STATISTICS], sums[category] = sums[category].weighted_target, RowStatistics(0, 0)
        search.count += entry[WEIGHT] > 0
    return 0


cdef inline int32_t* get_category_map(
    Workspace* workspace, const QuantizedColumn* column
) except NULL nogil:
    return <int32_t*>get_buffer(workspace, CATEGORY_MAP, (column.n_categories + <size_t>1) * 4)


cdef int index_row_categories(SubsetSearch* search, const Feature* feature) except -1 nogil:
    cdef int32_t* indices = get_category_map(search.workspace, feature.column)
    cdef Py_ssize_t i
    for i in range(search.count):
        indices[search.categories[i]] = i
    search.row_categories = search.workspace.boundary_buffer
    for i in range(search.rows.count):
        search.row_categories[i] = indices[get_category(search.node, search.rows, i, feature)]
    return 0


cdef inline double* get_category_sums(const SubsetSearch* search, Py_ssize_t index) noexcept nogil:
    return search.sums + index * search.node.width


cdef inline double get_category_sum(const SubsetSearch* search, int index, int k) noexcept nogil:
    return combine_parts(search.node, get_category_sums(search, index), k)


cdef inline double get_category_residual(
    const SubsetSearch* search, int index, int k
) noexcept nogil:
    cdef double weight = get_category_sum(search, index, WEIGHT)
    return get_category_sum(search, index, STATISTICS + k) - search.node.means[k] * weight


cdef inline double sum_category_gains(const SubsetSearch* search) noexcept nogil:
    """The gain of one leaf per category of a scalar quadratic node, which no subset exceeds."""
    cdef const double* sums = search.sums
    cdef double residual, gain = 0, mean = search.node.means[0]
    cdef int _
    for _ in range(search.count):
        residual = sums[STATISTICS] - mean * sums[WEIGHT]
        gain, sums = gain + residual * residual / sums[WEIGHT], sums + SCALAR_WIDTH
    return gain


cdef inline void add_category(
    const SubsetSearch* search, int index, double sign, double* sums
) noexcept nogil:
    cdef int k
    for k in range(search.node.width):
        sums[k] += sign * get_category_sums(search, index)[k]


cdef inline void set_mean_keys(SubsetSearch* search, int statistic, int subtracted) noexcept nogil:
    """Key each category by its mean in one statistic, less that in another unless it is -1."""
    cdef double total
    cdef int index
    for index in range(search.count):
        total = get_category_sum(search, index, STATISTICS + statistic)
        if subtracted >= 0:
            total -= get_category_sum(search, index, STATISTICS + subtracted)
        total /= get_category_sum(search, index, WEIGHT)
        search.order[index] = SortEntry(encode_sort_key(total), index, 0)
