# Path-dependent Shapley values, by Gauss-Legendre quadrature.
#
# On the path to a leaf, a feature has a `zero_fraction`, the product of the training-weight
# fractions of its edges, and a row is `on` it (1 or 0) if the row takes all those edges. With
#
#     factor(t) = zero_fraction * (1 - t) + on * t
#     slope(t) = (on - zero_fraction) / factor(t)
#
# the leaf gives that feature the integral over [0, 1] of `output * slope * (product of factors)`.
# For a path with d features this is a polynomial of degree d - 1, so (d + 1) // 2 points give it
# exactly; every factor is positive, so depth costs no accuracy.
#
# One traversal serves all leaves. On descent, each edge updates `product`, that of the factors.
# On ascent, `total` sums `output * product` over the leaves below, and the edge attributes to its
# feature `total` times the change of slope since that feature's previous edge.
#
# The interaction of two features has both their slopes in the integrand. So an edge attributes the
# same amount, times the slope of each other feature above it, to that pair.
#
# Rows are the vector lanes. They never mix, so no result depends on the block or instruction set.

cdef enum:
    LARGE_BLOCK = 32
    SMALL_BLOCK = 4

# A traversal explains a block of rows as Vectors, or one row.
ctypedef fused Lanes:
    Vector
    double


cdef inline void _compute_edge_factors(
    TraversalState* state, PathEntry* entry, double zero_fraction
) noexcept nogil:
    """Compute the row-independent factors of an edge.

    The ratio of its factor to the previous one is `leaving_ratio` for a row that leaves the path
    here, and `on_ratio` more for one that stays on.
    """
    cdef PathEntry* previous = entry.previous
    cdef Vector t, off_factor, inverse, slope
    cdef size_t q, lanes = sizeof(Vector) // sizeof(double)
    entry.zero_fraction = zero_fraction
    for q in range((state.n_points + lanes - 1) // lanes):
        t = state.points[q]
        off_factor = zero_fraction * (1 - t)
        inverse = 1 / (off_factor + t)
        slope = (1 - zero_fraction) * inverse
        state.leaving_ratio[q] = off_factor * previous.inverse[q]
        state.on_ratio[q] = t * previous.inverse[q]
        entry.on_change[q] = slope - previous.slope[q]
        entry.leaving_change[q] = state.off_slope[q] - previous.slope[q]
        entry.inverse[q], entry.slope[q] = inverse, slope


cdef inline void _descend(
    TraversalState* state,
    const WeightedTree* tree,
    PathEntry* entry,
    Py_ssize_t node,
    Lanes* product,
    Py_ssize_t width,
) noexcept nogil:
    cdef PathEntry* parent = entry - 1
    cdef const PackedNode* split = tree.nodes + parent.node
    cdef Py_ssize_t feature = split.feature & FEATURE_MASK
    cdef Py_ssize_t i, q, n_points = state.n_points
    cdef Py_ssize_t n = width * sizeof(double) // sizeof(Lanes)
    cdef PathEntry* previous = state.last_edge[feature]
    cdef double fraction = tree.weights[node] / tree.weights[parent.node]
    cdef Lanes* on = <Lanes*>entry.on
    cdef Lanes* was_on = <Lanes*>previous.on
    cdef Lanes* parent_sum = <Lanes*>parent.product
    cdef double* on_ratio = <double*>state.on_ratio
    cdef double* leaving_ratio = <double*>state.leaving_ratio
    cdef Lanes is_on, was, off_ratio
    entry.node, entry.feature, entry.previous = node, feature, previous
    state.last_edge[feature] = entry
    if width == 1 and not previous.on[0]:  # the row has left this feature's path already
        entry.on[0] = 0
        for q in range(n_points):
            product[q] = parent_sum[q] * fraction
        return
    _compute_edge_factors(state, entry, previous.zero_fraction * fraction)
    if node == parent.node + 1:
        _route_rows(split, state.values + feature * width, previous.on, entry.on, width)
    else:  # `on` is still the left sibling's
        for i in range(n):
            on[i] = was_on[i] - on[i]
    for i in range(n):
        is_on, was = on[i], was_on[i]
        off_ratio = (1 - was) * fraction
        for q in range(n_points):
            product[q * n + i] = parent_sum[q * n + i] * (
                off_ratio + was * leaving_ratio[q] + is_on * on_ratio[q]
            )


cdef inline void _sum_points(
    Lanes* amounts, const double* factors, Py_ssize_t n_points, Py_ssize_t n, Lanes* out
) noexcept nogil:
    cdef Py_ssize_t i, q
    for i in range(n):
        out[i] = amounts[i] * factors[0]
    for q in range(1, n_points):
        for i in range(n):
            out[i] += amounts[q * n + i] * factors[q]


cdef inline Py_ssize_t _get_pair_index(Py_ssize_t first, Py_ssize_t second) noexcept nogil:
    cdef Py_ssize_t larger = max(first, second)
    return larger * (larger - 1) // 2 + min(first, second)


cdef inline void _attribute_pair_lanes(
    TraversalState* state,
    const PathEntry* entry,
    Py_ssize_t feature,
    Py_ssize_t output,
    Lanes* amounts,
    Py_ssize_t width,
) noexcept nogil:
    cdef Py_ssize_t i, index, n = width * sizeof(double) // sizeof(Lanes)
    cdef Lanes[LARGE_BLOCK] if_off, if_on
    cdef Lanes* pair
    cdef Lanes* on
    _sum_points(amounts, <double*>state.off_slope, state.n_points, n, if_off)
    while entry > state.path:
        if entry.feature != feature and state.last_edge[entry.feature] == entry:
            index = _get_pair_index(feature, entry.feature) * state.n_outputs + output
            state.pair_is_used[index] = True
            pair, on = <Lanes*>state.pair_attributions + index * n, <Lanes*>entry.on
            _sum_points(amounts, <double*>entry.slope, state.n_points, n, if_on)
            for i in range(n):
                pair[i] += on[i] * if_on[i] + (1 - on[i]) * if_off[i]
        entry -= 1


cdef void _attribute_pairs(
    TraversalState* state, const PathEntry* entry, Py_ssize_t feature, Py_ssize_t output
) noexcept nogil:
    """Attribute `state.amounts` to the pairs of `feature` with those on the path to `entry`."""
    cdef Vector* amounts = <Vector*>state.amounts
    if state.width == 1:
        _attribute_pair_lanes(state, entry, feature, output, state.amounts, 1)
    elif state.width == SMALL_BLOCK:
        _attribute_pair_lanes(state, entry, feature, output, amounts, SMALL_BLOCK)
    else:
        _attribute_pair_lanes(state, entry, feature, output, amounts, LARGE_BLOCK)


cdef inline void _propagate_total(
    TraversalState* state,
    PathEntry* entry,
    Py_ssize_t output,
    double scale,
    Lanes* child_sum,
    Py_ssize_t width,
) noexcept nogil:
    """Attribute one output's total, `scale * child_sum`, to the edge, and add it to the parent."""
    cdef PathEntry* parent = entry - 1
    cdef Py_ssize_t i, q, n_points = state.n_points
    cdef Py_ssize_t n = width * sizeof(double) // sizeof(Lanes)
    cdef Lanes* parent_sum = <Lanes*>parent.total + output * n_points * n
    cdef Py_ssize_t model_output = state.first_output + output
    cdef Py_ssize_t attribution_index = entry.feature * state.n_outputs + model_output
    cdef Lanes* attribution = <Lanes*>state.attributions + attribution_index * n
    cdef Lanes* on = <Lanes*>entry.on
    cdef Lanes* was_on = <Lanes*>entry.previous.on
    cdef double* on_change = <double*>entry.on_change
    cdef double* leaving_change = <double*>entry.leaving_change
    cdef Lanes total, if_on, if_leaving
    cdef bint is_first = not parent.is_active[output]
    parent.is_active[output] = True
    parent.active_outputs[parent.active_count] = output
    parent.active_count += is_first
    if width == 1 and not entry.previous.on[0]:
        for q in range(n_points):
            total = scale * child_sum[q]
            parent_sum[q] = total if is_first else parent_sum[q] + total
        return
    for i in range(n):
        if_on = if_leaving = 0 * on[i]
        for q in range(n_points):
            total = scale * child_sum[q * n + i]
            if_on += total * on_change[q]
            if_leaving += total * leaving_change[q]
            parent_sum[q * n + i] = total if is_first else parent_sum[q * n + i] + total
        attribution[i] += on[i] * if_on + (was_on[i] - on[i]) * if_leaving
    if state.pair_attributions != NULL and parent > state.path:
        for i in range(n):
            if_on, if_leaving = scale * on[i], scale * (was_on[i] - on[i])
            for q in range(n_points):
                (<Lanes*>state.amounts)[q * n + i] = child_sum[q * n + i] * (
                    if_on * on_change[q] + if_leaving * leaving_change[q]
                )
        _attribute_pairs(state, parent, entry.feature, model_output)


cdef double _scale_terms(
    TraversalState* state, const WeightedTree* tree, Py_ssize_t node, Py_ssize_t n_terms
) noexcept nogil:
    """Shrink each row's terms by one factor, so that they add up to the clipped output.

    Return the leaf's output when no input is known.
    """
    cdef double[LARGE_BLOCK] sums
    cdef const double* bounds = tree.equations.output_range + 2 * node
    cdef double value = tree.outputs[node * tree.output_stride]
    cdef double clipped, scale, base = _clip(value, bounds[0], bounds[1])
    cdef Py_ssize_t i, j, width = state.width
    for i in range(width):
        sums[i] = 0
    for j in range(n_terms):
        for i in range(width):
            sums[i] += state.terms[j * width + i]
    for i in range(width):
        clipped = _clip(value + sums[i], bounds[0], bounds[1])
        if clipped != base + sums[i]:
            scale = (clipped - base) / sums[i]
            for j in range(n_terms):
                state.terms[j * width + i] *= scale
    return base


cdef inline void _attribute_equation(
    TraversalState* state,
    const WeightedTree* tree,
    PathEntry* entry,
    Py_ssize_t node,
    Lanes* total,
    Py_ssize_t width,
) noexcept nogil:
    """Compute the `total` of a linear leaf, and attribute what the edges cannot.

    A term counts only if its feature is known, so it is multiplied by `on * t / factor`. The edges
    attribute the slopes of `product`; the derivative of this multiplier goes to the term's feature.
    """
    cdef Py_ssize_t i, j, q, index, n = width * sizeof(double) // sizeof(Lanes)
    cdef Py_ssize_t n_points = state.n_points, n_terms = _compute_terms(
        &tree.equations, node, state.values, width, state.terms, state.term_features
    )
    cdef double inverse, multiplier, derivative, base = _scale_terms(state, tree, node, n_terms)
    cdef Lanes* product = <Lanes*>entry.product
    cdef Lanes* amounts = <Lanes*>state.amounts
    cdef Lanes* attribution
    cdef Lanes[LARGE_BLOCK] term, term_total
    cdef const PathEntry* edge
    for i in range(n_points * width):
        (<double*>total)[i] = base
    for j in range(n_terms):
        edge = state.last_edge[state.term_features[j]]
        for i in range(n):
            term[i] = (<Lanes*>state.terms)[j * n + i] * (<Lanes*>edge.on)[i]
            term_total[i] = 0 * (<Lanes*>edge.on)[i]
        for q in range(n_points):
            inverse = (<double*>edge.inverse)[q]
            multiplier = tree.points[q] * inverse
            derivative = edge.zero_fraction * inverse * inverse
            for i in range(n):
                total[q * n + i] += term[i] * multiplier
                amounts[q * n + i] = term[i] * derivative * product[q * n + i]
                term_total[i] += amounts[q * n + i]
        index = state.term_features[j] * state.n_outputs + state.first_output
        attribution = <Lanes*>state.attributions + index * n
        for i in range(n):
            attribution[i] += term_total[i]
        if state.pair_attributions != NULL:
            _attribute_pairs(state, entry, state.term_features[j], state.first_output)
    for i in range(n_points * n):
        total[i] *= product[i]


cdef inline void _clear_totals(PathEntry* entry) noexcept nogil:
    while entry.active_count:
        entry.active_count -= 1
        entry.is_active[entry.active_outputs[entry.active_count]] = False


cdef void _initialize_root(
    TraversalState* state, const WeightedTree* tree, Py_ssize_t width
) noexcept nogil:
    cdef PathEntry* root = state.path
    cdef Py_ssize_t i, q
    state.n_points, state.first_output = tree.n_points, tree.first_output
    for q in range(tree.n_points):
        (<double*>state.points)[q] = tree.points[q]
        (<double*>state.off_slope)[q] = -1 / (1 - tree.points[q])
        (<double*>root.inverse)[q] = 1
        for i in range(width):
            root.on[i] = 1
            root.product[q * width + i] = tree.points[tree.n_points + q]


cdef inline void _explain_tree(
    TraversalState* state, const WeightedTree* tree, Lanes* _, Py_ssize_t width
) noexcept nogil:
    cdef PathEntry* root = state.path
    cdef PathEntry* entry
    cdef PathEntry* common_ancestor
    cdef const double* outputs
    cdef Py_ssize_t node, i, k, total_size = tree.n_points * width
    _initialize_root(state, tree, width)
    for node in range(tree.n_nodes):
        entry = root + tree.depths[node]
        if node:
            _descend(state, tree, entry, node, <Lanes*>entry.product, width)
        if tree.nodes[node].skip >= 0:
            continue
        outputs = tree.outputs + node * tree.output_stride
        if tree.equations.output_range != NULL:
            _attribute_equation(state, tree, entry, node, <Lanes*>entry.total, width)
            entry.active_outputs[0], entry.active_count = 0, 1
        elif node:
            for k in range(state.n_tree_outputs):
                if outputs[k] != 0:
                    _propagate_total(state, entry, k, outputs[k], <Lanes*>entry.product, width)
        common_ancestor = root + (tree.depths[node + 1] - 1 if node + 1 < tree.n_nodes else 0)
        while entry > common_ancestor:
            for i in range(entry.active_count):
                k = entry.active_outputs[i]
                _propagate_total(state, entry, k, 1, <Lanes*>(entry.total + k * total_size), width)
            _clear_totals(entry)
            state.last_edge[entry.feature] = entry.previous
            entry -= 1
    _clear_totals(root)


cdef void _explain_block(
    TraversalState* state, const WeightedTree* trees, Py_ssize_t n_trees
) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(n_trees):
        if state.width == 1:  # a constant for each, so that the loops over rows are unrolled
            _explain_tree(state, trees + t, <double*>NULL, 1)
        elif state.width == SMALL_BLOCK:
            _explain_tree(state, trees + t, <Vector*>NULL, SMALL_BLOCK)
        else:
            _explain_tree(state, trees + t, <Vector*>NULL, LARGE_BLOCK)


cdef void _store_interactions(
    TraversalState* state,
    Py_ssize_t first,
    Py_ssize_t count,
    double divisor,
    const double[:, :, :] values,
    double[:, :, :, :] out,
) noexcept nogil:
    """Move half of each pair's attribution to both its entries of `out`, which is zeroed.

    The diagonal gets the rest of `values`.
    """
    cdef Py_ssize_t i, j, k, other, index, entry, n_partners, n_features = out.shape[1]
    cdef double half, remainder, scale = 0.5 / divisor
    cdef Partner* partners = state.partners
    for j in range(n_features):
        for k in range(state.n_outputs):
            n_partners = 0
            for other in range(n_features):
                index = _get_pair_index(j, other) * state.n_outputs + k
                if other != j and state.pair_is_used[index]:
                    partners[n_partners].feature = other
                    partners[n_partners].pair = state.pair_attributions + index * state.width
                    n_partners += 1
            for i in range(count):
                remainder = values[first + i, j, k]
                for entry in range(n_partners):
                    half = scale * partners[entry].pair[i]
                    out[first + i, j, partners[entry].feature, k] = half
                    remainder -= half
                out[first + i, j, j, k] = remainder
            for entry in range(n_partners):
                if partners[entry].feature < j:  # both its entries are written
                    memset(partners[entry].pair, 0, state.width * sizeof(double))
