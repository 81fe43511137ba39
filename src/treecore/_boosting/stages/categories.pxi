# Stage 3 for a category: order the bins by their step, and scan that order as a number's.

cdef double order_categories(
    const Booster* booster, const BoostNode* node, Shard* shard, double min_gain, Scan* scan
) noexcept nogil:
    """Point `scan` at the cumulative sums of the ordered categories, missing values among them.

    Return the chance correction's factor on the gain; 0 if no subset can gain `min_gain`.
    """
    cdef const Sums* bins = scan.prefixes
    cdef SortEntry* order = shard.category_order
    cdef double mean = scan.gradient / scan.hessian, between = 0, hessian, residual
    cdef double smoothing = booster.config.category_smoothing * scan.hessian / scan.n_rows
    cdef int i, count = 0
    for i in range(scan.count + 1):
        order[count].index = i
        count += bins[i].packed != 0
    if count < 2:
        return 0
    for i in range(count):
        hessian = get_hessian(scan.scale, bins[order[i].index])
        residual = bins[order[i].index].gradient - mean * hessian
        between += residual * residual / hessian
        order[i].key = encode_sort_key(residual / (hessian + smoothing))

    # What `between` would be if the categories were noise.
    cdef double squares = ldexp(node.squares, 2 * scan.scale.square_shift)
    cdef double variance = max(squares - scan.gradient * scan.gradient / scan.n_rows, 0.0)
    cdef double chance = (count - 1) * variance / scan.hessian * scan.n_rows / (scan.n_rows - 1)
    chance *= booster.config.category_penalty
    cdef double factor = compute_correction_factor(between, chance)
    cdef double multiway_gain = between + (mean * scan.gradient - scan.score)
    if factor == 0 or multiway_gain * factor * (1 + 1e-6) < min_gain:
        return 0
    sort_entries(order, order + count, count)
    cdef Sums running = Sums(0, 0)
    for i in range(count):
        shard.category_sums[i] = running = add_sums(running, bins[order[i].index])
    scan.prefixes, scan.count, scan.missing = shard.category_sums, count, Sums(0, 0)
    return factor


cdef int assign_categories(
    const Column* column, const Scan* scan, const SortEntry* order, BoostNode* node, uint8_t* sides
) except -1 nogil:
    """Write the side of each bin for the node's located split, and store its categories."""
    cdef int32_t* entries = <int32_t*>malloc((scan.count + 2) * sizeof(int32_t))
    cdef int i, count = 0
    if entries == NULL:
        with gil:
            raise MemoryError
    node.node.categories = entries
    memset(sides, BY_VALUE, column.n_bins + 1)
    for i in range(scan.count):
        sides[order[i].index] = 2 * i < node.best.position
    if sides[column.n_bins] != BY_VALUE:
        node.best.missing_side = <Side>sides[column.n_bins]
        node.is_missing_left = node.best.missing_side == LEFT
    for i in range(column.n_bins):
        if sides[i] == BY_VALUE:
            sides[i] = node.is_missing_left
        else:
            count += 1
            entries[count] = 2 * i + sides[i]
    entries[0] = count
    return 0
