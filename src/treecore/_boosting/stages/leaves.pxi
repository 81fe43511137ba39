# Stage 6: the values of a grown tree, and the update of the raw predictions.

cdef inline double compute_node_step(const Booster* booster, const BoostNode* node) noexcept nogil:
    """The Newton step, within the node's bounds and in fixed-point units."""
    cdef double hessian = get_hessian(&booster.scale, node.total) + booster.scale.l2
    return min(max(-node.total.gradient / hessian, node.lower_bound), node.upper_bound)


cdef inline void divide_bounds(
    const Booster* booster, const BoostNode* node, double left_step, double right_step
) noexcept nogil:
    """Give the children the node's bounds, separated between their steps if that is required."""
    cdef BoostNode* left = <BoostNode*>node.node.left
    cdef BoostNode* right = <BoostNode*>node.node.right
    cdef int sign = booster.constraints.monotonic_signs[node.node.feature]
    cdef double middle = left_step / 2 + right_step / 2
    middle = min(max(middle, node.lower_bound), node.upper_bound)
    left.lower_bound = middle if sign < 0 else node.lower_bound
    left.upper_bound = middle if sign > 0 else node.upper_bound
    right.lower_bound = middle if sign > 0 else node.lower_bound
    right.upper_bound = middle if sign < 0 else node.upper_bound


cdef Py_ssize_t list_sample_rows(
    const Booster* booster, const BoostNode* leaf, Py_ssize_t start
) noexcept nogil:
    """Copy a leaf's sampled rows, in increasing order, to `spare_rows`. Return their number."""
    cdef Py_ssize_t part, count = 0
    for part in range(booster.n_shards):
        memcpy(
            booster.spare_rows + start + count, booster.rows + leaf.ranges[part].starts[0],
            leaf.ranges[part].counts[0] * sizeof(int32_t),
        )
        count += leaf.ranges[part].counts[0]
    return count


cdef inline Py_ssize_t count_preceding_rows(
    const Booster* booster, const BoostNode* leaf
) noexcept nogil:
    """The sampled rows in the leaves to the left. Each leaf has buffers from this offset on."""
    cdef Py_ssize_t part, count = 0
    for part in range(booster.n_shards):
        count += leaf.ranges[part].starts[0] - booster.shards[part].start
    return count


cdef inline double get_row_weight(const Booster* booster, Py_ssize_t row) noexcept nogil:
    return 1 if booster.weights == NULL else booster.weights[row]


cdef double find_quantile(
    const Booster* booster, const SortEntry* entries, Py_ssize_t count, double level
) noexcept nogil:
    """The weighted quantile of sorted residuals; between two of them where both are optimal."""
    cdef double total = 0, weight = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += get_row_weight(booster, entries[i].index)
    for i in range(count - 1):
        weight += get_row_weight(booster, entries[i].index)
        if weight > level * total * (1 + 1e-12):
            return decode_sort_key(entries[i].key)
        if weight >= level * total * (1 - 1e-12):
            return decode_sort_key(entries[i].key) / 2 + decode_sort_key(entries[i + 1].key) / 2
    return decode_sort_key(entries[count - 1].key) if count else 0


cdef void refit_quantile_leaves(void* context, int part) noexcept nogil:
    """Set each leaf's value to the quantile of its residuals, which stay sorted."""
    cdef Booster* booster = <Booster*>context
    cdef const double* raw = booster.raw + booster.output * booster.stride
    cdef BoostNode* leaf
    cdef SortEntry* entries
    cdef Py_ssize_t i, row, start, count, label = part
    while 2 * label < booster.n_nodes:
        leaf = booster.leaves[label]
        start = count_preceding_rows(booster, leaf)
        count, entries = list_sample_rows(booster, leaf, start), booster.residuals + 2 * start
        for i in range(count):
            row = booster.spare_rows[start + i]
            entries[i] = SortEntry(encode_sort_key(booster.y[row] - raw[row]), row, 0)
        sort_entries(entries, entries + count, count)
        leaf.value = find_quantile(booster, entries, count, booster.loss.parameters[booster.output])
        label += booster.n_shards


cdef void average_children(const Booster* booster) noexcept nogil:
    """From the leaves up, set the splits' weights, their mean values, and the gains below them."""
    cdef const Scale* scale = &booster.scale
    cdef double gain_unit = scale.gradient_unit * (scale.gradient_unit / scale.hessian_unit)
    cdef BoostNode* node
    cdef const Node* left
    cdef const Node* right
    cdef int i
    for i in range(booster.n_nodes - 1, -1, -1):
        node = &booster.nodes[i]
        left, right = node.node.left, node.node.right
        if left != NULL:
            node.node.weight = left.weight + right.weight
            node.value = (
                left.weight * get_node_values(left)[0] + right.weight * get_node_values(right)[0]
            ) / node.node.weight
            node.node.impurity = (
                node.best.gain * gain_unit + left.weight * left.impurity
                + right.weight * right.impurity
            ) / node.node.weight


cdef double sum_leaf_weights(const Booster* booster, const BoostNode* leaf) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    if booster.weights == NULL:
        return leaf.node.n_rows
    for i in range(list_sample_rows(booster, leaf, 0)):
        total += booster.weights[booster.spare_rows[i]]
    return total


cdef void set_leaf_values(Booster* booster, ThreadTeam* team) noexcept nogil:
    """Set each leaf's weight, its value and its bounds, in the units of the raw prediction."""
    cdef double step_unit = booster.scale.gradient_unit / booster.scale.hessian_unit
    cdef double limit = booster.config.max_step, rate = booster.config.learning_rate
    cdef BoostNode* node
    cdef int i
    for i in range((booster.n_nodes + 1) // 2):
        node = booster.leaves[i]
        node.node.weight = sum_leaf_weights(booster, node) or 1  # the sample can be empty
        node.value = compute_node_step(booster, node) * step_unit
        node.lower_bound, node.upper_bound = (
            node.lower_bound * step_unit, node.upper_bound * step_unit
        )
    if booster.loss.kind == QUANTILE:
        run_job(team, refit_quantile_leaves, booster)
        average_children(booster)
        for i in range(booster.n_nodes):  # the bounds of the search were on other values
            node = &booster.nodes[i]
            if node.node.left != NULL:
                divide_bounds(
                    booster, node, get_node_values(node.node.left)[0],
                    get_node_values(node.node.right)[0],
                )
    for i in range((booster.n_nodes + 1) // 2):
        node = booster.leaves[i]
        node.lower_bound = rate * min(max(node.lower_bound, -limit), limit)
        node.upper_bound = rate * min(max(node.upper_bound, -limit), limit)
        node.value = min(max(rate * node.value, node.lower_bound), node.upper_bound)
        booster.leaf_values[2 * i] = booster.leaf_values[2 * i + 1] = node.value


cdef void add_leaf_values(void* context, int part) noexcept nogil:
    cdef Booster* booster = <Booster*>context
    cdef double* raw = booster.raw + booster.output * booster.stride
    cdef const double* values = booster.leaf_values
    cdef const int32_t* labels = booster.labels
    cdef Py_ssize_t row
    for row in range(booster.shards[part].start, booster.shards[part].stop):
        raw[row] += values[labels[row]]
