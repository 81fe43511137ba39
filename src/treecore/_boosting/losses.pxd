# The losses, with their derivatives by the raw prediction. Each lane is one row.

from treecore._common.simd cimport LANES, Vec, splat, vexp, vlog, vmax, vmin, where_ge

# In the order of objectives.LOSS_NAMES.
cdef enum LossKind:
    SQUARED_ERROR
    HUBER
    QUANTILE
    POISSON
    GAMMA
    TWEEDIE
    LOGISTIC
    SOFTMAX

cdef enum:
    BLOCK_SIZE = 256  # rows evaluated together
    BLOCK_VECTORS = BLOCK_SIZE // LANES

cdef struct Loss:
    LossKind kind
    int n_outputs
    const double* parameters  # by output: Huber's delta, the quantile, or the Tweedie power

# The unweighted results for a block of rows. `derivatives` has gradients, then hessians, by output.
cdef struct BlockResult:
    Vec* losses
    Vec* derivatives


cdef inline Vec _evaluate_output(
    LossKind kind, double parameter, Vec y, Vec raw, Vec* gradient, Vec* hessian
) noexcept nogil:
    """Return the loss. Those of a log link are half the deviance."""
    cdef Vec zero = splat(0), one = splat(1), residual = raw - y, first, second, log_y
    if kind == SQUARED_ERROR:
        gradient[0], hessian[0] = residual, one
        return residual * residual * 0.5
    if kind == HUBER:
        first = vmax(residual, -residual)
        gradient[0] = vmin(vmax(residual, splat(-parameter)), splat(parameter))
        # The curvature of the quadratic that bounds the loss, which has none in its tails.
        hessian[0] = splat(parameter) / vmax(first, splat(parameter))
        return gradient[0] * (residual - gradient[0] * 0.5)
    if kind == QUANTILE:
        first = where_ge(residual, zero, zero, splat(-parameter))
        gradient[0], hessian[0] = where_ge(zero, residual, first, splat(1 - parameter)), one
        return gradient[0] * residual
    if kind == LOGISTIC:
        first = vexp(vmin(raw, -raw))
        second = one / (first + 1.0)
        hessian[0] = first * second * second
        residual = raw * (one - y * 2.0)  # the log-odds of the wrong class
        gradient[0] = where_ge(residual, zero, second, first * second) * (one - y * 2.0)
        return vlog(first + 1.0) + vmax(residual, zero)
    log_y = vlog(vmax(y, splat(1e-300)))
    if kind == POISSON:
        hessian[0] = vexp(raw)
        gradient[0] = hessian[0] - y
        return gradient[0] + y * (log_y - raw)
    if kind == GAMMA:
        hessian[0] = y * vexp(-raw)
        gradient[0] = one - hessian[0]
        return (raw - log_y) - gradient[0]
    first, second = y * vexp(raw * (1 - parameter)), vexp(raw * (2 - parameter))
    gradient[0], hessian[0] = second - first, second * (2 - parameter) + first * (parameter - 1)
    log_y = y * vexp(log_y * (1 - parameter)) * (1 / ((1 - parameter) * (2 - parameter)))
    return second * (1 / (2 - parameter)) - first * (1 / (1 - parameter)) + log_y


cdef inline void _evaluate_outputs(
    LossKind kind, const Loss* loss, const Vec* y, const double* raw, Py_ssize_t stride,
    const BlockResult* result,
) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef Vec* gradients
    cdef Vec value
    for k in range(loss.n_outputs):
        gradients = result.derivatives + 2 * k * BLOCK_VECTORS
        for i in range(BLOCK_VECTORS):
            value = _evaluate_output(
                kind, loss.parameters[k], y[i], (<const Vec*>(raw + k * stride))[i],
                &gradients[i], &gradients[BLOCK_VECTORS + i],
            )
            result.losses[i] = result.losses[i] + value if k else value


cdef inline void _evaluate_softmax(
    int n_classes, const Vec* y, const double* raw, Py_ssize_t stride, const BlockResult* result
) noexcept nogil:
    cdef Vec maximum, total, own_score, score, is_own, probability
    cdef Vec* derivatives
    cdef Py_ssize_t i, k
    for i in range(BLOCK_VECTORS):
        derivatives, total, own_score = result.derivatives + i, splat(0), splat(0)
        maximum = (<const Vec*>raw)[i]
        for k in range(1, n_classes):
            maximum = vmax(maximum, (<const Vec*>(raw + k * stride))[i])
        for k in range(n_classes):
            derivatives[2 * k * BLOCK_VECTORS] = vexp((<const Vec*>(raw + k * stride))[i] - maximum)
            total += derivatives[2 * k * BLOCK_VECTORS]
        result.losses[i], total = vlog(total), splat(1) / total
        for k in range(n_classes):
            score = (<const Vec*>(raw + k * stride))[i] - maximum
            is_own = vmax(splat(1) - (y[i] - <double>k) * (y[i] - <double>k), splat(0))
            own_score += score * is_own
            probability = derivatives[2 * k * BLOCK_VECTORS] * total
            derivatives[2 * k * BLOCK_VECTORS] = probability - is_own
            derivatives[(2 * k + 1) * BLOCK_VECTORS] = probability * (splat(1) - probability)
        result.losses[i] -= own_score


cdef inline void evaluate_block(
    const Loss* loss, const double* y, const double* raw, Py_ssize_t stride,
    const BlockResult* result,
) noexcept nogil:
    """Evaluate BLOCK_SIZE rows. Output k's raw predictions start at ``raw + k * stride``."""
    if loss.kind == SOFTMAX:
        _evaluate_softmax(loss.n_outputs, <const Vec*>y, raw, stride, result)
    elif loss.kind == SQUARED_ERROR:  # the commonest kinds get loops without tests
        _evaluate_outputs(SQUARED_ERROR, loss, <const Vec*>y, raw, stride, result)
    elif loss.kind == LOGISTIC:
        _evaluate_outputs(LOGISTIC, loss, <const Vec*>y, raw, stride, result)
    else:
        _evaluate_outputs(loss.kind, loss, <const Vec*>y, raw, stride, result)
