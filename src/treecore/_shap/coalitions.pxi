# The interventional game of one leaf, for one row and one background row.
#
# The hybrid of the two reaches the leaf if it takes `n_in` features from the row and `n_out` from
# the background row; the other features are free. For an output of 1, each feature of the first
# kind gains (n_in - 1)! n_out! / (n_in + n_out)!, and each of the second loses the same with
# n_in! (n_out - 1)!. A free input of an equation adds its `change` if it is taken from the row,
# which is again such a game. Only where the clipping of the output depends on free inputs must
# their coalitions be enumerated.

cdef enum:
    MAX_ENUMERATION_STEPS = 1 << 22
    MAX_ENUMERATION_DEPTH = 256

cdef struct Shares:
    double gain  # of each feature that must be in the coalition
    double loss  # of each that must not

cdef struct FreeInput:
    Py_ssize_t feature
    double change
    double negative_sum, positive_sum  # of the changes from this input on
    double share  # found by enumerating this input
    double linear_weight  # of the changes from this input on

cdef struct LeafGame:
    const double* weights  # see `create_weights`
    Py_ssize_t weight_stride
    double low, high
    FreeInput* inputs  # followed by one whose sums are 0
    Py_ssize_t step_count


cdef const double* create_weights(Py_ssize_t stride, list owner) except NULL:
    """Return a! b! / (a + b + 1)! at [a + 1, b + 1] of a square array, and 0 at index 0."""
    cdef double* weights = allocate_doubles(owner, stride * stride)
    cdef double* row
    cdef Py_ssize_t a, b
    for a in range(stride - 1):
        row = weights + (a + 1) * stride + 1
        row[0] = 1.0 / (a + 1)
        for b in range(1, stride - 1):
            row[b] = row[b - 1] * b / (a + b + 1)
    return weights


cdef inline Shares _get_shares(
    const LeafGame* game, Py_ssize_t n_in, Py_ssize_t n_out
) noexcept nogil:
    cdef const double* weights = game.weights + n_in * game.weight_stride + n_out
    return Shares(weights[1], weights[game.weight_stride])


cdef Shares _enumerate_coalitions(
    LeafGame* game, FreeInput* free_input, double output, Py_ssize_t n_in, Py_ssize_t n_out
) noexcept nogil:
    """Solve the game in which the inputs before `free_input` are decided, and give `output`."""
    cdef double lowest = output + free_input.negative_sum
    cdef double highest = output + free_input.positive_sum
    cdef Shares first, second
    game.step_count += 1
    if highest <= game.low or lowest >= game.high:
        output, first = _clip(output, game.low, game.high), _get_shares(game, n_in, n_out)
        return Shares(output * first.gain, output * first.loss)
    if free_input - game.inputs > MAX_ENUMERATION_DEPTH:
        game.step_count += MAX_ENUMERATION_STEPS
    if not (lowest < game.low or highest > game.high) or game.step_count > MAX_ENUMERATION_STEPS:
        first, second = _get_shares(game, n_in, n_out), _get_shares(game, n_in + 1, n_out)
        free_input.linear_weight += second.gain
        highest = free_input.negative_sum + free_input.positive_sum
        return Shares(
            output * first.gain + highest * second.gain, output * first.loss + highest * second.loss
        )
    first = _enumerate_coalitions(game, free_input + 1, output + free_input.change, n_in + 1, n_out)
    second = _enumerate_coalitions(game, free_input + 1, output, n_in, n_out + 1)
    free_input.share += first.gain - second.loss
    return Shares(first.gain + second.gain, first.loss + second.loss)


cdef void _sort_inputs(FreeInput* inputs, Py_ssize_t count) noexcept nogil:
    """Put the largest changes first, so that the enumeration ends early."""
    cdef Py_ssize_t i, j
    cdef FreeInput moved
    for i in range(1, count):
        moved, j = inputs[i], i
        while j and fabs(inputs[j - 1].change) < fabs(moved.change):
            inputs[j], j = inputs[j - 1], j - 1
        inputs[j] = moved


cdef int _solve_clipped_game(
    LeafGame* game, Py_ssize_t count, double output, Py_ssize_t n_in, Py_ssize_t n_out, Shares* out
) except -1 nogil:
    """Set the `share` of `count` free inputs, and `out` for the other features."""
    cdef FreeInput* inputs = game.inputs
    cdef double weight = 0
    cdef Py_ssize_t j
    _sort_inputs(inputs, count)
    inputs[count] = FreeInput(0, 0, 0, 0, 0, 0)
    for j in range(count - 1, -1, -1):
        inputs[j].negative_sum = inputs[j + 1].negative_sum + min(inputs[j].change, 0.0)
        inputs[j].positive_sum = inputs[j + 1].positive_sum + max(inputs[j].change, 0.0)
        inputs[j].share = inputs[j].linear_weight = 0
    game.step_count = 0
    out[0] = _enumerate_coalitions(game, inputs, output, n_in, n_out)
    if game.step_count > MAX_ENUMERATION_STEPS:
        with gil:
            raise ValueError(
                f"Interventional values of a clipped equation with {count} inputs need more than "
                f"{<long>MAX_ENUMERATION_STEPS:,} coalitions for one pair of rows. Omit "
                "background, or refit with fewer linear_features or with extrapolation=None."
            )
    for j in range(count):
        weight += inputs[j].linear_weight
        inputs[j].share += weight * inputs[j].change
    return 0
