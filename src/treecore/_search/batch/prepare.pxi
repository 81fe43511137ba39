# Stage 1 for a batch: set its nodes' values and impurities, and load their rows' statistics.

cdef int prepare_batch(NodeBatch* batch, NodeTask* tasks, int count) noexcept nogil:
    """Return a bit for each node that is impure."""
    cdef const SearchConfig* config = batch.config
    cdef int lane, part, impure_mask = 0
    cdef Node* node
    gather_batch_rows(batch, tasks, count)
    if batch.is_multiclass:
        sum_batch_classes(batch)
    for part in range(VECTORS_PER_BATCH):
        if config.labels != NULL:
            load_batch_labels(batch, part)
        else:
            load_batch_targets(batch, part)
        get_vector(batch.inverse_weights, 0, part)[0] = (
            splat(1) / get_vector(batch.total_weights, 0, part)[0]
        )
    for lane in range(count):
        node = tasks[lane].node
        node.weight, node.impurity = batch.total_weights[lane], batch.impurities[lane]
        impure_mask |= (batch.costs[lane] > 0) << lane
        if config.labels == NULL:
            get_node_values(node)[0] = batch.means[lane]
        else:
            set_batch_probabilities(batch, lane, get_node_values(node))
    return impure_mask


cdef inline void gather_batch_rows(NodeBatch* batch, NodeTask* tasks, int count) noexcept nogil:
    cdef const double* source_weights = batch.config.weights
    cdef const double* y = batch.config.y
    cdef const int32_t* labels = batch.config.labels
    cdef const int32_t* rows[KEY_LANES]
    cdef const int32_t* indices
    cdef int32_t[KEY_LANES] lanes
    cdef Py_ssize_t i, lane, size = 0
    cdef Vec weight, row_counts
    cdef int part
    for lane in range(KEY_LANES):
        i = min(lane, count - 1)
        rows[lane], batch.row_counts[lane] = tasks[i].rows, tasks[i].node.n_rows
        size = max(size, batch.row_counts[lane])
    batch.tasks, batch.count, batch.size = tasks, count, size
    cdef Keys remaining = load_keys(batch.row_counts), previous = splat_key(0)
    for i in range(size):  # reads past a node's rows, which `Grower` pads
        for lane in range(KEY_LANES):
            lanes[lane] = rows[lane][i]
        previous = select_keys(is_key_less(splat_key(0), remaining), make_keys(lanes), previous)
        batch.row_indices[i], remaining = previous, remaining - splat_key(1)
    for part in range(VECTORS_PER_BATCH):
        row_counts = load_integers(batch.row_counts + part * LANES)
        for i in range(size):
            indices = get_lanes(batch.row_indices, i) + part * LANES
            weight = splat(1) if source_weights == NULL else gather_doubles(source_weights, indices)
            get_vector(batch.weights, i, part)[0] = keep_ge(row_counts, splat(1), weight)
            get_vector(batch.targets, i, part)[0] = (
                gather_doubles(y, indices) if labels == NULL else gather_integers(labels, indices)
            )
            row_counts -= 1.0


cdef inline void store_batch_statistics(
    NodeBatch* batch, Py_ssize_t position, int part, Vec weight, Vec weighted_target
) noexcept nogil:
    cdef RowStatistics* statistics = batch.statistics + position * KEY_LANES + part * LANES
    store_pairs(&statistics.weight, weight, weighted_target)


cdef inline void sum_batch_classes(NodeBatch* batch) noexcept nogil:
    """Sum the class weights, and make each row's target the weight of its class."""
    cdef int32_t* labels = <int32_t*>batch.labels
    cdef int32_t[KEY_LANES] indices
    cdef Py_ssize_t i, lane
    memset(batch.class_weights, 0, batch.config.n_classes * sizeof(Keys))
    for i in range(batch.size * KEY_LANES):
        labels[i] = <int32_t>batch.targets[i] * KEY_LANES + <int32_t>batch.weights[i] * CODE_UNIT
    for i in range(batch.size):
        for lane in range(KEY_LANES):
            indices[lane] = labels[i * KEY_LANES + lane]
        for lane in range(KEY_LANES):
            batch.class_weights[<uint16_t>indices[lane] + lane] += indices[lane] >> 16
    for i in range(batch.size):
        for lane in range(KEY_LANES):
            batch.targets[i * KEY_LANES + lane] = batch.class_weights[
                <uint16_t>labels[i * KEY_LANES + lane] + lane
            ]


cdef inline void load_batch_labels(NodeBatch* batch, int part) noexcept nogil:
    """The targets sum to the second of two class weights, or to the squares of more."""
    cdef Vec weight, product, cost, total_weight = splat(0), total = splat(0)
    cdef Py_ssize_t i
    for i in range(batch.size):
        weight = get_vector(batch.weights, i, part)[0]
        product = weight * get_vector(batch.targets, i, part)[0]
        store_batch_statistics(batch, i, part, weight, product)
        total_weight += weight
        total += product
    if batch.is_multiclass:
        cost = (total_weight * total_weight - total) / total_weight
        get_vector(batch.impurities, 0, part)[0] = cost / total_weight
    else:
        cost = (total_weight - total) * total / total_weight
        get_vector(batch.impurities, 0, part)[0] = 2.0 * cost / total_weight
    get_vector(batch.total_weights, 0, part)[0] = total_weight
    get_vector(batch.total_targets, 0, part)[0] = total
    get_vector(batch.costs, 0, part)[0] = cost


cdef inline void set_batch_probabilities(
    const NodeBatch* batch, int lane, double* values
) noexcept nogil:
    cdef double weight = batch.total_weights[lane]
    cdef int label, class_count = batch.config.n_classes
    if batch.is_multiclass:
        for label in range(class_count):
            values[label] = batch.class_weights[label * KEY_LANES + lane] / weight
    else:
        values[class_count - 1] = batch.total_targets[lane] / weight
        values[0] = (weight - batch.total_targets[lane]) / weight


cdef inline Vec fold_chunk_vectors(const Vec* parts) noexcept nogil:
    """As `reduce_chunk_sum`, for a node in each lane."""
    return ((parts[0] + parts[4]) + (parts[2] + parts[6])) + (
        (parts[1] + parts[5]) + (parts[3] + parts[7])
    )


cdef inline Vec get_scale_exponents(Vec x) noexcept nogil:
    """The exponent of 1 / `compute_scale(x)`."""
    return vmin(vmax(extract_exponent(x), splat(-1000)), splat(1000)) + 1.0


cdef inline void load_batch_targets(NodeBatch* batch, int part) noexcept nogil:
    """The steps of `prepare_regression_node`, in its order of rounding."""
    cdef Vec[CHUNK_SIZE] differences, squares
    cdef Vec pivot = get_vector(batch.targets, 0, part)[0], low = pivot, high = pivot
    cdef Vec y, weight, product, total_weight = splat(0), total = splat(0)
    cdef Py_ssize_t i
    for i in range(CHUNK_SIZE):
        differences[i] = squares[i] = splat(0)
    for i in range(batch.size):
        y, weight = get_vector(batch.targets, i, part)[0], get_vector(batch.weights, i, part)[0]
        low, high, total_weight = vmin(low, y), vmax(high, y), total_weight + weight
        differences[i & CHUNK_SIZE - 1] += (y - pivot) * weight
    cdef Vec shift = fold_chunk_vectors(differences) / total_weight
    cdef Vec exponent = get_scale_exponents(high - low), scale = raise_two(-exponent)
    cdef Vec constant = 3.0 * raise_two(get_scale_exponents(1.01 * total_weight))
    cdef Vec center = round_lanes((pivot - low + shift) * scale, CENTER_ROUNDING_CONSTANT)
    for i in range(batch.size):
        y = (get_vector(batch.targets, i, part)[0] - low) * scale - center
        weight = get_vector(batch.weights, i, part)[0]
        product = weight * y
        squares[i & CHUNK_SIZE - 1] += product * y
        product = (product + constant) - constant
        store_batch_statistics(batch, i, part, weight, product)
        total += product
    cdef Vec cost = fold_chunk_vectors(squares) - total * total / total_weight
    scale = raise_two(exponent)
    get_vector(batch.impurities, 0, part)[0] = cost / total_weight * scale * scale
    get_vector(batch.means, 0, part)[0] = vmin(high, vmax(low, pivot + shift))
    get_vector(batch.total_weights, 0, part)[0] = total_weight
    get_vector(batch.total_targets, 0, part)[0] = total
    get_vector(batch.costs, 0, part)[0] = cost
