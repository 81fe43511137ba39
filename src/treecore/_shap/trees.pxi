# The view of a tree that both games read, and its evaluation on a block of rows.
# A block's `values` are stored by feature, `stride` doubles apart.

cdef struct Equations:  # the arrays of LinearLeaves
    const int32_t* features
    const double* coef
    const double* center
    const double* low
    const double* high
    const double* output_range  # NULL for constant leaves
    Py_ssize_t n_inputs

cdef struct WeightedTree:
    const PackedNode* nodes
    const int32_t* depths
    const double* weights
    const double* outputs
    const double* points  # followed by as many quadrature weights
    Py_ssize_t n_nodes, n_points, output_stride
    Py_ssize_t first_output  # of the model's outputs, the first that this tree adds to
    Equations equations


cdef int _view_equations(linear, Equations* equations) except -1:
    cdef const int32_t[::1] features = linear.features
    cdef const double[:, ::1] coef, center, low, high, output_range
    coef, center, low, high, output_range = linear.node_arrays
    equations.n_inputs, equations.output_range = features.shape[0], &output_range[0, 0]
    if equations.n_inputs:
        equations.features, equations.coef = &features[0], &coef[0, 0]
        equations.center, equations.low, equations.high = &center[0, 0], &low[0, 0], &high[0, 0]
    return 0


cdef Py_ssize_t _count_max_terms(const WeightedTree* tree) noexcept:
    cdef Py_ssize_t node, j, count, max_count = 0, n_inputs = tree.equations.n_inputs
    for node in range(tree.n_nodes):
        if tree.nodes[node].skip < 0:
            count = 0
            for j in range(n_inputs):
                count += tree.equations.coef[node * n_inputs + j] != 0
            max_count = max(max_count, count)
    return max_count


cdef Py_ssize_t _count_max_path_features(
    const WeightedTree* tree, int32_t* use_counts, int32_t* path
) noexcept:
    """Return the maximum number of distinct features on a path. `use_counts` is left all 0."""
    cdef Py_ssize_t node, depth = 0, distinct = 0, max_count = 1
    for node in range(tree.n_nodes + 1):
        while depth > (tree.depths[node] if node < tree.n_nodes else 0):
            depth -= 1
            use_counts[path[depth]] -= 1
            distinct -= use_counts[path[depth]] == 0
        if node < tree.n_nodes and tree.nodes[node].skip >= 0:
            path[depth] = tree.nodes[node].feature & FEATURE_MASK
            distinct += use_counts[path[depth]] == 0
            use_counts[path[depth]] += 1
            depth += 1
            max_count = max(max_count, distinct)
    return max_count


cdef void _load_rows(
    const Matrix* X, Py_ssize_t first, Py_ssize_t count, double* values, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(X.n_columns):
        for i in range(count):
            values[j * stride + i] = get_value(X, first + i, j)


cdef void _store_attributions(
    double* attributions,
    Py_ssize_t stride,
    Py_ssize_t first,
    Py_ssize_t count,
    double divisor,
    double[:, :, :] out,
) noexcept nogil:
    """Move a block's attributions, over `divisor`, to `out`, and leave them 0."""
    cdef Py_ssize_t i, j, k
    for j in range(out.shape[1]):
        for k in range(out.shape[2]):
            for i in range(count):
                out[first + i, j, k] = attributions[i] / divisor
                attributions[i] = 0
            attributions += stride


cdef inline void _route_rows(
    const PackedNode* split,
    const double* values,
    const double* was_on,
    double* on,
    Py_ssize_t width,
) noexcept nogil:
    """Find the rows that stay on along the left edge."""
    cdef double was, threshold = split.condition.threshold
    cdef Py_ssize_t i
    if threshold != threshold:
        for i in range(width):
            on[i] = was_on[i] * (not goes_right_unordered(split, values[i]))
    elif split.feature & MISSING_RIGHT:
        for i in range(width):
            was = was_on[i]  # an unconditional load lets the loop be vectorized
            on[i] = was if values[i] <= threshold else 0
    else:
        for i in range(width):
            was = was_on[i]
            on[i] = 0 if values[i] > threshold else was


cdef inline double _clip(double value, double low, double high) noexcept nogil:
    return min(max(value, low), high)


cdef Py_ssize_t _compute_terms(
    const Equations* equations,
    Py_ssize_t node,
    const double* values,
    Py_ssize_t stride,
    double* terms,
    int32_t* features,
) noexcept nogil:
    """Write a node's terms of non-zero slope, laid out as `values`. Return their number."""
    cdef Py_ssize_t i, j, index, count = 0
    cdef double coef, center, low, high, term
    cdef const double* x
    for j in range(equations.n_inputs):
        index = node * equations.n_inputs + j
        coef, center = equations.coef[index], equations.center[index]
        if coef == 0:
            continue
        low, high = equations.low[index], equations.high[index]
        features[count], x = equations.features[j], values + equations.features[j] * stride
        for i in range(stride):
            term = coef * (_clip(x[i], low, high) - center)
            terms[count * stride + i] = term if x[i] == x[i] else 0
        count += 1
    return count
