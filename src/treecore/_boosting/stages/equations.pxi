# Stage 6 for linear leaves: a ridge regression of the rows' Newton steps, weighted by hessian.
#
# The inputs are the numeric columns on the leaf's path. As in ModelTree, they are clipped to their
# range in the leaf, a missing one counts as the mean, and the output is clipped too.

# Sums over a leaf's rows, weighted by hessian: of inputs, their products, and input times step.
cdef struct Moments:
    double[MAX_TERMS] inputs
    double[MAX_TERMS * MAX_TERMS] gram  # its lower triangle
    double[MAX_TERMS] steps
    double min_step
    double max_step


cdef void select_inputs(
    const Booster* booster, const BoostNode* leaf, Equation* equation
) noexcept nogil:
    """Take the columns of the nearest splits, in increasing order."""
    cdef const BoostNode* ancestor = leaf.parent
    cdef Term* terms = equation.terms
    cdef int j, feature
    equation.n_terms = 0
    while ancestor != NULL and equation.n_terms < MAX_TERMS:
        feature, ancestor, j = ancestor.node.feature, ancestor.parent, 0
        if booster.data.columns[feature].is_category:
            continue
        while j < equation.n_terms and terms[j].feature < feature:
            j += 1
        if j == equation.n_terms or terms[j].feature != feature:
            memmove(terms + j + 1, terms + j, (equation.n_terms - j) * sizeof(Term))
            terms[j] = Term(0, 0, INFINITY, -INFINITY, feature)
            equation.n_terms += 1


cdef double find_mean(
    const Booster* booster, const int32_t* rows, Py_ssize_t count, int feature, bint* has_missing
) noexcept nogil:
    """The weighted mean of an input's values; 0 if it has none."""
    cdef double x, hessian, total = 0, weight = 0
    cdef Py_ssize_t i
    for i in range(count):
        x = get_any_value(&booster.data.X, rows[i], feature)
        hessian = get_hessian(&booster.scale, booster.derivatives[rows[i]].sums)
        total, weight = total + (hessian * x if x == x else 0), weight + hessian * (x == x)
        has_missing[0] |= x != x
    return total / weight if weight else 0


cdef inline void gather_values(
    const AnyMatrix* X, const int32_t* rows, Py_ssize_t count, Py_ssize_t feature, double* values
) noexcept nogil:
    cdef const char* column = X.dense.data + feature * X.dense.column_stride
    cdef Py_ssize_t i, stride = X.dense.row_stride
    if X.sparse.row_starts != NULL:
        for i in range(count):
            values[i] = get_any_value(X, rows[i], feature)
    elif X.dense.is_float32:
        for i in range(count):
            values[i] = read_value(column + rows[i] * stride, True)
    else:
        for i in range(count):
            values[i] = read_value(column + rows[i] * stride, False)


cdef inline double sum_products(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    """`count` is a multiple of N_ACCUMULATORS."""
    cdef Vec[N_ACCUMULATORS] sums
    cdef Py_ssize_t i, j, width = N_ACCUMULATORS // LANES
    cdef double total = 0
    for j in range(width):
        sums[j] = splat(0)
    for i in range(count // N_ACCUMULATORS):
        for j in range(width):
            sums[j] += (<const Vec*>a)[i * width + j] * (<const Vec*>b)[i * width + j]
    for j in range(N_ACCUMULATORS):
        total += (<double*>sums)[j]
    return total


cdef inline void center_values(double* values, Py_ssize_t count, Term* term) noexcept nogil:
    """Widen the term's range, and subtract its center. A missing value becomes 0."""
    cdef Vec x, low = splat(term.low), high = splat(term.high), center = splat(term.center)
    cdef Py_ssize_t i
    for i in range(count // LANES):
        x = (<Vec*>values)[i]
        low, high = vmin(x, low), vmax(x, high)
        (<Vec*>values)[i] = keep_ge(x, x, x - center)
    term.low, term.high = reduce_min(low), reduce_max(high)


cdef void add_moments(
    const Booster* booster, const int32_t* rows, Py_ssize_t count, Equation* equation,
    Moments* moments,
) noexcept nogil:
    """Add at most RUN_SIZE rows. They are padded with rows of no weight."""
    cdef double[MAX_TERMS * RUN_SIZE] inputs
    cdef double[RUN_SIZE] gradients, hessians, weighted
    cdef Py_ssize_t i, j, k, size = (count + N_ACCUMULATORS - 1) & -N_ACCUMULATORS
    cdef Vec step, low = splat(moments.min_step), high = splat(moments.max_step)
    cdef double* values
    for i in range(count):
        gradients[i] = booster.derivatives[rows[i]].sums.gradient
        hessians[i] = get_hessian(&booster.scale, booster.derivatives[rows[i]].sums)
    for i in range(count, size):
        gradients[i] = hessians[i] = 0
    for i in range(size // LANES):
        step = -(<Vec*>gradients)[i] / (<Vec*>hessians)[i]
        low, high = vmin(step, low), vmax(step, high)
    moments.min_step, moments.max_step = reduce_min(low), reduce_max(high)
    for j in range(equation.n_terms):
        values = &inputs[j * RUN_SIZE]
        gather_values(&booster.data.X, rows, count, equation.terms[j].feature, values)
        for i in range(count, size):
            values[i] = NAN
        center_values(values, size, &equation.terms[j])
        for i in range(size):
            weighted[i] = hessians[i] * values[i]
        moments.inputs[j] += sum_products(hessians, values, size)
        moments.steps[j] -= sum_products(gradients, values, size)
        for k in range(j + 1):
            moments.gram[j * MAX_TERMS + k] += sum_products(weighted, &inputs[k * RUN_SIZE], size)


cdef Moments measure_leaf(
    const Booster* booster, const BoostNode* leaf, const int32_t* rows, Py_ssize_t count
) noexcept nogil:
    """Set the centers and ranges of the leaf's inputs, and return their centered moments.

    One pass suffices: it sums about any value of each input, and the sums are then corrected.
    """
    cdef Equation* equation = &booster.equations[leaf.label]
    cdef double shift, hessian = get_hessian(&booster.scale, leaf.total)
    cdef Moments moments
    cdef Term* term
    cdef Py_ssize_t j, k, start = 0
    memset(&moments, 0, sizeof(moments))
    moments.min_step, moments.max_step = INFINITY, -INFINITY
    for j in range(equation.n_terms):
        term, equation.has_missing[j] = &equation.terms[j], False
        term.center = get_any_value(&booster.data.X, rows[0], term.feature)
        if booster.data.columns[term.feature].has_missing:
            term.center = find_mean(booster, rows, count, term.feature, &equation.has_missing[j])
    while start < count:
        add_moments(booster, rows + start, min(count - start, RUN_SIZE), equation, &moments)
        start += RUN_SIZE
    for j in range(equation.n_terms):
        term, shift = &equation.terms[j], moments.inputs[j] / hessian
        term.center = min(max(term.center + shift, term.low), term.high)
        moments.steps[j] += shift * leaf.total.gradient
        for k in range(j + 1):
            moments.gram[j * MAX_TERMS + k] -= shift * moments.inputs[k]
    for j in range(equation.n_terms):
        term = &equation.terms[j]
        if not (1e-100 < term.high - term.low < 1e100 and fabs(moments.inputs[j]) < INFINITY):
            term[0], moments.steps[j] = Term(0, 0, 0, 0, term.feature), 0  # it gets no slope
            for k in range(equation.n_terms):
                moments.gram[j * MAX_TERMS + k] = moments.gram[k * MAX_TERMS + j] = 0
    return moments


cdef void solve_ridge(Moments* moments, double penalty, Equation* equation) noexcept nogil:
    """Add `penalty` times the diagonal, and eliminate. An input of no variance gets slope 0."""
    cdef double* gram = moments.gram
    cdef double* steps = moments.steps
    cdef double ratio
    cdef int i, j, k, n_terms = equation.n_terms
    for j in range(n_terms):
        gram[j * MAX_TERMS + j] = gram[j * MAX_TERMS + j] * (1 + penalty) or 1
    for j in range(n_terms):
        for i in range(j + 1, n_terms):
            ratio = gram[i * MAX_TERMS + j] / gram[j * MAX_TERMS + j]
            steps[i] -= ratio * steps[j]
            for k in range(j + 1, i + 1):
                gram[i * MAX_TERMS + k] -= ratio * gram[k * MAX_TERMS + j]
    for j in range(n_terms - 1, -1, -1):
        for i in range(j + 1, n_terms):
            steps[j] -= gram[i * MAX_TERMS + j] * steps[i]
        equation.terms[j].coef = steps[j] = steps[j] / gram[j * MAX_TERMS + j]


cdef void drop_unreachable_limits(Equation* equation, double value) noexcept nogil:
    """An output that is not clipped is cheaper to explain and to export."""
    cdef double first, last, low = value, high = value
    cdef int j
    for j in range(equation.n_terms):
        first = add_term(0, &equation.terms[j], equation.terms[j].low)
        last = add_term(0, &equation.terms[j], equation.terms[j].high)
        low, high = low + min(first, last), high + max(first, last)
    if low >= equation.output_range[0]:
        equation.output_range[0] = -INFINITY
    if high <= equation.output_range[1]:
        equation.output_range[1] = INFINITY


cdef void fit_equation(const Booster* booster, const BoostNode* leaf) noexcept nogil:
    cdef Equation* equation = &booster.equations[leaf.label]
    cdef Py_ssize_t j, start = count_preceding_rows(booster, leaf)
    cdef Py_ssize_t count = list_sample_rows(booster, leaf, start)
    cdef const SortEntry* residuals = booster.residuals + 2 * start * (booster.residuals != NULL)
    cdef double rate = booster.config.learning_rate
    cdef double unit = booster.scale.gradient_unit / booster.scale.hessian_unit
    cdef Term* term
    select_inputs(booster, leaf, equation)
    cdef Moments moments = measure_leaf(booster, leaf, booster.spare_rows + start, count)
    cdef double[2] steps = [moments.min_step * unit, moments.max_step * unit]
    solve_ridge(&moments, max(booster.config.slope_penalty / max(count, 1), 1e-9), equation)
    if booster.loss.kind == QUANTILE and count:
        # The curvature of this loss is the density of the residuals, at most about 1 / IQR.
        steps[0] = decode_sort_key(residuals[0].key)
        steps[1] = decode_sort_key(residuals[count - 1].key)
        unit *= (
            find_quantile(booster, residuals, count, 0.75)
            - find_quantile(booster, residuals, count, 0.25)
        )
    for j in range(equation.n_terms):
        term = &equation.terms[j]
        term.coef *= rate * unit
        if term.coef * booster.constraints.monotonic_signs[term.feature] < 0 or (
            equation.has_missing[j] and booster.constraints.monotonic_signs[term.feature]
        ) or not fabs(term.coef) < INFINITY:
            term.coef = 0
    equation.output_range[0] = max(min(rate * steps[0], leaf.value), leaf.lower_bound)
    equation.output_range[1] = min(max(rate * steps[1], leaf.value), leaf.upper_bound)
    drop_unreachable_limits(equation, leaf.value)


cdef void fit_equations(void* context, int part) noexcept nogil:
    cdef Booster* booster = <Booster*>context
    cdef int label = part
    while 2 * label < booster.n_nodes:
        fit_equation(booster, booster.leaves[label])
        label += booster.n_shards


cdef void add_run_values(
    const Booster* booster, const BoostNode* leaf, const int32_t* rows, Py_ssize_t count
) noexcept nogil:
    """Update the raw predictions of at most RUN_SIZE rows of a leaf."""
    cdef const Equation* equation = &booster.equations[leaf.label]
    cdef double* raw = booster.raw + booster.output * booster.stride
    cdef double[RUN_SIZE] values, totals
    cdef double low = equation.output_range[0], high = equation.output_range[1]
    cdef Py_ssize_t i, j
    cdef Term term
    for i in range(count):
        totals[i] = leaf.value
    for j in range(equation.n_terms):
        term = equation.terms[j]
        gather_values(&booster.data.X, rows, count, term.feature, values)
        add_term_vectors(&term, values, count, totals)
    for i in range(count):
        totals[i] = raw[rows[i]] + min(max(totals[i], low), high)
    for i in range(count):
        raw[rows[i]] = totals[i]


cdef inline void add_term_vectors(
    const Term* term, const double* values, Py_ssize_t count, double* totals
) noexcept nogil:
    """`add_term` for arrays that have capacity for whole vectors."""
    cdef Vec x, clipped
    cdef Py_ssize_t i
    for i in range((count + LANES - 1) // LANES):
        x = (<const Vec*>values)[i]
        clipped = vmin(vmax(x, splat(term.low)), splat(term.high))
        (<Vec*>totals)[i] += keep_ge(x, x, (clipped - term.center) * term.coef)


cdef void add_equation_values(void* context, int part) noexcept nogil:
    cdef Booster* booster = <Booster*>context
    cdef const BoostNode* leaf
    cdef Py_ssize_t label, group, start, stop
    for label in range((booster.n_nodes + 1) // 2):
        leaf = booster.leaves[label]
        for group in range(2):
            start = leaf.ranges[part].starts[group]
            stop = start + leaf.ranges[part].counts[group]
            while start < stop:
                add_run_values(booster, leaf, booster.rows + start, min(stop - start, RUN_SIZE))
                start += RUN_SIZE


cdef object create_linear_leaves(const Booster* booster):
    """Return the equations of a flattened tree, or None if all its slopes are 0."""
    cdef const Equation* equation
    cdef const Term* term
    cdef Py_ssize_t label, j, node, index
    cdef int32_t[::1] input_indices = np.zeros(booster.data.n_columns, np.int32)
    for label in range((booster.n_nodes + 1) // 2):
        equation = &booster.equations[label]
        for j in range(equation.n_terms):
            input_indices[equation.terms[j].feature] |= equation.terms[j].coef != 0
    features = input_indices.base.nonzero()[0].astype(np.int32)
    if not len(features):
        return None
    for index, j in enumerate(features.tolist()):
        input_indices[j] = index
    cdef double[:, :, ::1] numbers = np.zeros((5, booster.n_nodes, len(features)))
    cdef uint8_t[:, ::1] has_missing = np.zeros((booster.n_nodes, len(features)), np.uint8)
    cdef double[:, ::1] ranges = np.empty((booster.n_nodes, 2))
    ranges[:, 0], ranges[:, 1] = -INFINITY, INFINITY
    for label in range((booster.n_nodes + 1) // 2):
        equation, node = &booster.equations[label], booster.leaves[label].node.index
        ranges[node, 0], ranges[node, 1] = equation.output_range[0], equation.output_range[1]
        for j in range(equation.n_terms):
            term = &equation.terms[j]
            if term.coef:
                index = input_indices[term.feature]
                numbers[0, node, index], numbers[1, node, index] = term.coef, term.center
                numbers[2, node, index], numbers[3, node, index] = term.low, term.high
                has_missing[node, index] = equation.has_missing[j]
    fields = dict(zip(("coef", "center", "low", "high", "explained_variance"), numbers.base))
    fields.update(features=features, output_range=ranges.base, has_missing_values=has_missing.base)
    return LinearLeaves._from_valid_fields(fields)
