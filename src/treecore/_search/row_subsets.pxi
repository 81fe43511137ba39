# Score subsets of categories for a row-based criterion.

cdef double compute_trial_gain(const SubsetSearch* search, bint is_complete) except? -2 nogil:
    """The gain of the trial sides. Unless `is_complete`, a bound over all sides of the rest."""
    cdef SideCost[2] sides
    cdef Py_ssize_t n_left = 0
    cdef int index
    search.node.criterion.compute_subset_costs(search, sides)
    if not is_complete:
        return search.node.cost - (sides[0].cost + sides[1].cost)
    for index in range(search.count):
        n_left += search.trial_sides[index] * <Py_ssize_t>get_category_sums(search, index)[COUNT]
    return compute_gain_of_sides(search.node, n_left, &sides[1], &sides[0])


cdef int score_row_subsets(SubsetSearch* search, double* gains) except -1 nogil:
    """Score the subsets that could win. Assigning the heaviest categories first prunes the most."""
    cdef int index
    for index in range(search.count):
        search.order[index] = SortEntry(
            encode_sort_key(-get_category_sums(search, index)[WEIGHT]), index, 0
        )
        search.trial_sides[index] = UNASSIGNED
    sort_entries(search.order, search.order + search.count, search.count)
    search.trial_sides[search.order[0].index] = LEFT
    return assign_sides(search, 1, gains)


cdef int assign_sides(SubsetSearch* search, int n_assigned, double* gains) except -1 nogil:
    cdef bint is_complete = n_assigned + 1 == search.count
    cdef uint8_t* sides = search.trial_sides
    cdef Py_ssize_t subset
    cdef int index, side
    cdef double gain
    for side in range(2):
        sides[search.order[n_assigned].index] = side
        gain = compute_trial_gain(search, is_complete)
        if is_complete:
            subset = 0
            for index in range(search.count):
                subset = 2 * subset + (sides[index] != sides[0])
            gains[subset] = gain
            search.known_gain = max(search.known_gain, gain)
        elif gain >= search.known_gain - get_bound_tolerance(search.node):
            assign_sides(search, n_assigned + 1, gains)
    sides[search.order[n_assigned].index] = UNASSIGNED
    return 0


cdef int score_row_prefixes(const SubsetSearch* search, double* gains) except -1 nogil:
    """Score each prefix of the categories in their order."""
    cdef Workspace* workspace = search.workspace
    cdef Py_ssize_t i = 0, n = search.rows.count
    cdef SortEntry* entries = <SortEntry*>get_buffer(workspace, SORT_ENTRIES, n * sizeof(SortEntry))
    cdef int32_t* ends = <int32_t*>get_buffer(workspace, SORT_BUFFER, 8 * search.count)
    cdef int32_t* cursors = ends + search.count
    cdef int j
    for j in range(search.count):
        cursors[search.order[j].index] = i
        i += <Py_ssize_t>get_category_sums(search, search.order[j].index)[COUNT]
        ends[j] = i - 1
    for i in range(n):
        entries[cursors[search.row_categories[i]]].index = i
        cursors[search.row_categories[i]] += 1
    cdef SortedScan scan = SortedScan(entries, n, 0, False, 0, search.count - 1, ends, gains, NULL)
    return search.node.criterion.score_sorted_rows(search.node, search.rows, &scan, -1, workspace)
