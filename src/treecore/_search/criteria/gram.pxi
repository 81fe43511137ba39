# Least-squares errors from Gram matrices.
#
# A design row is (1, inputs..., residual). A Gram matrix is a lower triangle, each of its rows
# padded to whole vectors. Sides are always summed, never obtained by subtraction.

cdef enum:
    BAND = 4  # rows of the triangle that have the same length
    # Rows added, or terms eliminated, in one pass over a matrix. Each entry still gets its updates
    # in order, so this changes no bit; it saves loads and stores.
    PANEL = 4
    MIN_PANEL_TERMS = 17  # a smaller matrix is about 15% faster with one row at a time


cdef inline Py_ssize_t pad_to_vectors(Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t unit = max(<int>BAND, <int>LANES)
    return (count + unit - 1) // unit * unit


cdef inline double* get_design_row(
    const NodeStatistics* node, const NodeRows* rows, Py_ssize_t i
) noexcept nogil:
    return <double*>rows.criterion_data + i * pad_to_vectors(node.n_terms)


cdef inline Vec* get_triangle(const NodeStatistics* node, Workspace* workspace) except NULL nogil:
    cdef size_t size = node.n_terms * (node.n_terms + 16) * sizeof(Vec)
    return <Vec*>get_buffer(workspace, CRITERION_COSTS, size)


cdef inline void clear_grams(
    const NodeStatistics* node, double* first, Py_ssize_t count
) noexcept nogil:
    memset(first, 0, count * node.gram_size * sizeof(double))


cdef void add_grams(
    const NodeStatistics* node, double* total, const double* a, const double* b
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(node.gram_size // LANES):
        (<Vec*>total)[k] = (<const Vec*>a)[k] + (<const Vec*>b)[k]


cdef inline void add_to_gram(
    const NodeStatistics* node, const NodeRows* rows, Py_ssize_t i, double* gram
) noexcept nogil:
    """Add row i, a band of the triangle at a time."""
    cdef const double* row = get_design_row(node, rows, i)
    cdef double a, b, c, d, weight = get_weight(node, rows, i, rows.weights != NULL)
    cdef Vec* entries = <Vec*>gram
    cdef Py_ssize_t band, k, length
    cdef Vec z
    for band in range((node.n_terms + BAND - 1) // BAND):
        a, b = weight * row[4 * band], weight * row[4 * band + 1]
        c, d = weight * row[4 * band + 2], weight * row[4 * band + 3]
        length = pad_to_vectors((band + 1) * BAND) // LANES
        for k in range(length):
            z = (<const Vec*>row)[k]
            entries[k] += z * a
            entries[length + k] += z * b
            entries[2 * length + k] += z * c
            entries[3 * length + k] += z * d
        entries += 4 * length


cdef inline bint uses_panels(const NodeStatistics* node) noexcept nogil:
    return node.n_terms >= MIN_PANEL_TERMS


cdef void add_panel_to_gram(
    const NodeStatistics* node, const NodeRows* rows, const int32_t* indices, double* gram
) noexcept nogil:
    """Add PANEL rows, two rows of the triangle at a time."""
    cdef const double* design[PANEL]
    cdef double[PANEL] weights, a, b
    cdef Vec* entries = <Vec*>gram
    cdef Py_ssize_t i, k, pair, length
    cdef Vec z, first, second
    for i in range(PANEL):
        design[i] = get_design_row(node, rows, indices[i])
        weights[i] = get_weight(node, rows, indices[i], rows.weights != NULL)
    for pair in range((node.n_terms + 1) // 2):
        for i in range(PANEL):
            a[i], b[i] = weights[i] * design[i][2 * pair], weights[i] * design[i][2 * pair + 1]
        length = pad_to_vectors(2 * pair + 2) // LANES
        for k in range(length):
            first, second = entries[k], entries[length + k]
            for i in range(PANEL):
                z = (<const Vec*>design[i])[k]
                first, second = first + z * a[i], second + z * b[i]
            entries[k], entries[length + k] = first, second
        entries += 2 * length


cdef void add_rows_to_gram(
    const NodeStatistics* node, const NodeRows* rows, const SortEntry* entries, Py_ssize_t count,
    double* gram,
) noexcept nogil:
    cdef int32_t[PANEL] indices
    cdef Py_ssize_t i, n_panel_rows = count - count % PANEL if uses_panels(node) else 0
    for i in range(count):
        if i + 24 < count:
            prefetch(get_design_row(node, rows, entries[i + 24].index))
            prefetch(get_design_row(node, rows, entries[i + 24].index) + node.n_terms - 1)
        if i >= n_panel_rows:
            add_to_gram(node, rows, entries[i].index, gram)
            continue
        indices[i % PANEL] = entries[i].index
        if i % PANEL == PANEL - 1:
            add_panel_to_gram(node, rows, indices, gram)


cdef inline void eliminate_panel(
    Py_ssize_t first, Py_ssize_t n_terms, Vec* triangle, const Vec* min_pivots, Vec* columns
) noexcept nogil:
    """Eliminate PANEL terms from the later rows, or fewer if that is all but the last term."""
    cdef Vec[PANEL] inverses, factors
    cdef Vec* row = triangle + first * (first + 1) // 2 + first
    cdef Vec entry
    cdef Py_ssize_t i, j, k, n_rows = n_terms - first
    for i in range(min(n_rows, <Py_ssize_t>PANEL)):  # the panel's own rows, which give its pivots
        for j in range(i + 1):
            entry = row[j]
            for k in range(j):
                entry -= factors[k] * columns[j * PANEL + k]
            row[j] = columns[i * PANEL + j] = entry
            if j < i:
                factors[j] = entry * inverses[j]
        if i + 1 < n_rows:
            row[i] = where_ge(min_pivots[first + i], row[i], splat(INFINITY), row[i])
            inverses[i] = splat(1) / row[i]
        row += first + i + 1
    for i in range(PANEL, n_rows):
        for j in range(PANEL):
            entry = row[j]
            for k in range(j):
                entry -= factors[k] * columns[j * PANEL + k]
            row[j] = columns[i * PANEL + j] = entry
            factors[j] = entry * inverses[j]
        for j in range(PANEL, i + 1):
            entry = row[j]
            for k in range(PANEL):
                entry -= factors[k] * columns[j * PANEL + k]
            row[j] = entry
        row += first + i + 1


cdef void eliminate_terms(Py_ssize_t n_terms, const double** grams, Vec* triangle) noexcept nogil:
    """Eliminate every term but the last from one Gram matrix per lane, into a packed triangle.

    A term that those before it almost explain is left out, and its pivot set to infinity.
    """
    cdef Py_ssize_t i, j, k, lane
    cdef Vec* diagonal = triangle + n_terms * (n_terms + 1) // 2
    cdef Vec* row = triangle
    cdef Py_ssize_t offset = 0
    for i in range(n_terms):
        for j in range(i + 1):
            for lane in range(LANES):
                (<double*>(row + j))[lane] = grams[lane][offset + j]
        offset += pad_to_vectors(i + 1)
        row += i + 1
    row = triangle
    for i in range(n_terms):
        diagonal[i] = row[i] * 1e-11
        row += i + 1
    for k in range((n_terms - 2) // PANEL + 1):
        eliminate_panel(k * PANEL, n_terms, triangle, diagonal, diagonal + n_terms)
    row = diagonal - 1
    row[0] = where_ge(diagonal[n_terms - 1], row[0], splat(0), row[0])


cdef int compute_gram_errors(
    const NodeStatistics* node, const double* first, Py_ssize_t count, double* errors,
    Workspace* workspace,
) except -1 nogil:
    """The least-squares error of each of `count` adjacent Gram matrices."""
    cdef const double* grams[LANES]
    cdef Vec* triangle = get_triangle(node, workspace)
    cdef const Vec* last = triangle + node.n_terms * (node.n_terms + 1) // 2 - 1
    cdef Py_ssize_t i, lane
    for i in range((count + LANES - 1) // LANES):
        for lane in range(LANES):
            grams[lane] = first + min(i * LANES + lane, count - 1) * node.gram_size
        eliminate_terms(node.n_terms, grams, triangle)
        for lane in range(min(<Py_ssize_t>LANES, count - i * LANES)):
            errors[i * LANES + lane] = get_lane(last, lane)
    return 0
