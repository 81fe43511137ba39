# Stage 1: each row's derivatives, for all outputs; then their fixed point and the sample of a tree.

cdef enum:
    N_ACCUMULATORS = 8  # of a sum that rounds, whatever the width of a Vec


cdef void evaluate_shard(void* context, int part) noexcept nogil:
    cdef Booster* booster = <Booster*>context
    cdef Shard* shard = &booster.shards[part]
    cdef BlockResult result = BlockResult(
        <Vec*>shard.block_buffer, <Vec*>(shard.block_buffer + BLOCK_SIZE)
    )
    cdef Py_ssize_t k, start = shard.start, n_outputs = booster.loss.n_outputs
    cdef double* derivatives
    cdef const double* y
    memset(shard.max_magnitudes, 0, 2 * n_outputs * sizeof(double))
    while start < shard.stop:
        if booster.custom_derivatives == NULL:
            y = booster.last_y if start + BLOCK_SIZE == booster.stride else booster.y + start
            evaluate_block(&booster.loss, y, booster.raw + start, booster.stride, &result)
            sum_block_losses(booster, start, shard.block_buffer)
        for k in range(n_outputs):
            derivatives = shard.block_buffer + (1 + 2 * k) * BLOCK_SIZE
            if booster.custom_derivatives != NULL:
                copy_custom_derivatives(booster, k, start, derivatives)
            store_derivatives(booster, k, start, derivatives, shard.max_magnitudes + 2 * k)
        start += BLOCK_SIZE


cdef inline void copy_custom_derivatives(
    const Booster* booster, Py_ssize_t output, Py_ssize_t start, double* derivatives
) noexcept nogil:
    cdef const double* source = booster.custom_derivatives + output * booster.stride + start
    memcpy(derivatives, source, BLOCK_SIZE * sizeof(double))
    source += booster.loss.n_outputs * booster.stride
    memcpy(derivatives + BLOCK_SIZE, source, BLOCK_SIZE * sizeof(double))


cdef inline void sum_block_losses(
    const Booster* booster, Py_ssize_t start, double* losses
) noexcept nogil:
    cdef double[N_ACCUMULATORS] training, validation
    cdef double[BLOCK_SIZE] training_losses
    cdef const uint8_t* is_training = booster.is_training + start
    cdef double* totals = booster.block_losses + 2 * (start // BLOCK_SIZE)
    cdef Py_ssize_t i, j
    for i in range(BLOCK_SIZE if booster.weights != NULL else 0):
        losses[i] *= booster.weights[start + i]
    for i in range(booster.data.n_rows - start, BLOCK_SIZE):
        losses[i] = 0
    for i in range(BLOCK_SIZE):
        training_losses[i] = losses[i] * is_training[i]
    for j in range(N_ACCUMULATORS):
        training[j] = validation[j] = 0
    for i in range(BLOCK_SIZE // N_ACCUMULATORS):
        for j in range(N_ACCUMULATORS):
            training[j] += training_losses[i * N_ACCUMULATORS + j]
            validation[j] += (
                losses[i * N_ACCUMULATORS + j] - training_losses[i * N_ACCUMULATORS + j]
            )
    totals[0] = totals[1] = 0
    for j in range(N_ACCUMULATORS):
        totals[0] += training[j]
        totals[1] += validation[j]


cdef inline void store_derivatives(
    const Booster* booster, Py_ssize_t output, Py_ssize_t start, double* derivatives,
    double* max_magnitudes,
) noexcept nogil:
    """Weight a block's gradients and hessians, and store them as pairs."""
    cdef double* out = booster.all_derivatives[output * booster.stride + start].numbers
    cdef Vec gradient, hessian, weight, max_gradient = splat(0), max_hessian = splat(0)
    cdef Py_ssize_t i
    for i in range(booster.data.n_rows - start, BLOCK_SIZE):
        derivatives[i] = derivatives[BLOCK_SIZE + i] = 0
    for i in range(BLOCK_VECTORS):
        gradient, hessian = (<Vec*>derivatives)[i], (<Vec*>derivatives)[BLOCK_VECTORS + i]
        if booster.weights != NULL:
            weight = (<const Vec*>(booster.weights + start))[i]
            gradient, hessian = gradient * weight, hessian * weight
        max_gradient = vmax(vmax(gradient, -gradient), max_gradient)
        max_hessian = vmax(hessian, max_hessian)
        store_pairs(out + 2 * LANES * i, gradient, hessian)
    max_magnitudes[0] = max(max_magnitudes[0], reduce_max(max_gradient))
    max_magnitudes[1] = max(max_magnitudes[1], reduce_max(max_hessian))


cdef inline double compute_unit(double maximum, int bit_count) noexcept nogil:
    """The power of two in which `maximum` takes at most `bit_count` bits."""
    cdef int exponent = 0
    frexp(maximum, &exponent)
    return ldexp(1, max(exponent, -900) - bit_count)


cdef Scale compute_scale(
    Py_ssize_t n_rows, double max_gradient, double max_hessian, double l2_regularization
) noexcept nogil:
    """Choose units in which sums over all rows are exact, as integers and as doubles."""
    cdef Scale scale
    frexp(n_rows, &scale.count_bits)
    cdef int gradient_bits = 51 - scale.count_bits
    scale.gradient_unit = compute_unit(max_gradient, gradient_bits)
    scale.hessian_unit = compute_unit(max_hessian, min(gradient_bits, 63 - 2 * scale.count_bits))
    # The lower limit keeps the score of an empty side finite, and rounds away from any other.
    scale.l2 = min(max(l2_regularization / scale.hessian_unit, 1e-30), 1e100)
    scale.square_shift = max(0, gradient_bits - (62 - scale.count_bits) // 2)
    return scale


cdef inline int64_t round_to_integer(double x) noexcept nogil:
    """For a magnitude below 2**51. Unlike a cast, this vectorizes without AVX-512."""
    cdef int64_t bits = 0
    x += 6755399441055744.0
    memcpy(&bits, &x, 8)
    return bits - 0x4338000000000000LL


cdef void quantize_shard(const Booster* booster, const Shard* shard) noexcept nogil:
    cdef Derivatives* derivatives = booster.derivatives
    cdef double gradient_scale = 1 / booster.scale.gradient_unit
    cdef double hessian_scale = 1 / booster.scale.hessian_unit, gradient, hessian
    cdef int count_bits = booster.scale.count_bits
    cdef Py_ssize_t row
    for row in range(shard.start, shard.stop):
        gradient = derivatives[row].numbers[0] * gradient_scale
        hessian = max(derivatives[row].numbers[1] * hessian_scale, 1.0)
        derivatives[row].sums.gradient = round_to_integer(gradient)
        derivatives[row].sums.packed = round_to_integer(hessian) << count_bits | 1


cdef RowRanges draw_sample(const Booster* booster, const Shard* shard) noexcept nogil:
    """List the shard's rows that the tree is fitted on, then its others. Label them all 0."""
    cdef int32_t* rows = booster.rows + shard.start
    cdef int32_t* others = booster.spare_rows + shard.start
    cdef int32_t* labels = booster.labels
    cdef const uint8_t* is_training = booster.is_training
    cdef uint64_t limit = <uint64_t>(booster.config.subsample * 4294967296.0)
    cdef uint64_t seed = booster.sample_seed
    cdef int32_t* end = rows
    cdef int32_t* others_end = others
    cdef Py_ssize_t i, size, first = shard.start
    cdef uint64_t mask
    cdef bint is_drawn, draws_rows = booster.config.subsample < 1
    while first < shard.stop:
        size, mask = min(shard.stop - first, 64), 0
        for i in range(first + size - 1, first - 1, -1):
            is_drawn = not draws_rows or draw_bits(seed, i) >> 32 < limit
            labels[i] = is_training[i] & is_drawn
            mask = 2 * mask + (is_training[i] & is_drawn)
        divide_rows(NULL, first, size, mask, &end, &others_end)
        first += size
    memcpy(end, others, (others_end - others) * sizeof(int32_t))
    return RowRanges([shard.start, shard.start + (end - rows)], [end - rows, others_end - others])
