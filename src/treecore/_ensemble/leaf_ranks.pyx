"""Quantiles of the training targets that share a row's leaves.

A target is identified by its rank among the distinct targets. Each tree stores the ranks of all
training rows, grouped by leaf and sorted within it; a run is a slice of one leaf's ranks. A row
starts with one run per tree, each of mass 1. A span is the runs between two ranks. Bisecting a
span divides each run by binary search, and only a half that contains a requested quantile is
bisected again. So large leaves are never scanned, and quantiles share their first bisections.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int32_t

cdef enum:
    MAX_SPANS = 33  # a span of int32 ranks can be halved 31 times

# Rounding in a sum of masses must not carry a quantile past a step that it meets exactly.
cdef double TOLERANCE = 1e-12

cdef struct Run:
    Py_ssize_t start
    Py_ssize_t cut  # moves from `start` to the first rank above the span's middle
    Py_ssize_t stop
    double mass  # of one row; with weights, of the leaf's rows before `start`

cdef struct Span:
    Run* runs
    Py_ssize_t n_runs
    Py_ssize_t low  # the least and the greatest rank
    Py_ssize_t high
    Py_ssize_t first_quantile
    Py_ssize_t stop_quantile
    double mass_below

cdef struct LeafArrays:
    const int32_t* ranks
    const double* shares  # NULL without weights


def group_ranks_by_leaf(
    const Py_ssize_t[::1] leaves,
    const int32_t[::1] row_ranks,
    const double[::1] weights,
    int32_t[::1] starts,
    int32_t[::1] ranks,
    double[::1] shares,
):
    """Write one tree's list, from the leaf, rank and weight of rows in order of rank.

    Node i gets `ranks[starts[i]:starts[i + 1]]`; `starts` comes zeroed. With weights, `shares`
    gets the cumulative fraction of the leaf's weight; without, both are None.
    """
    cdef Py_ssize_t i, node, slot, n_nodes = starts.shape[0] - 1
    cdef bint is_weighted = weights is not None
    with nogil:
        for i in range(leaves.shape[0]):
            starts[leaves[i]] += 1
        for node in range(n_nodes):
            starts[node + 1] += starts[node]
        for i in range(leaves.shape[0] - 1, -1, -1):
            starts[leaves[i]] -= 1
            slot = starts[leaves[i]]
            ranks[slot] = row_ranks[i]
            if is_weighted:
                shares[slot] = weights[i]
        if is_weighted:
            for node in range(n_nodes):
                for slot in range(starts[node] + 1, starts[node + 1]):
                    shares[slot] += shares[slot - 1]
                for slot in range(starts[node], starts[node + 1]):
                    shares[slot] /= shares[starts[node + 1] - 1]


cdef inline void _find_cuts(Span* span, const int32_t* ranks, Py_ssize_t middle) noexcept nogil:
    """Search all runs in step, so that no branch depends on a rank and cache misses overlap."""
    cdef Py_ssize_t i, probe, longest = 0, step = 1, n_runs = span.n_runs
    cdef Run* runs = span.runs
    for i in range(n_runs):
        longest = max(longest, runs[i].stop - runs[i].start)
    while 2 * step <= longest:
        step *= 2
    while step:
        for i in range(n_runs):
            probe = min(runs[i].cut + step, runs[i].stop)
            runs[i].cut += (probe - runs[i].cut) & -<Py_ssize_t>(ranks[probe - 1] <= middle)
        step >>= 1


cdef inline void _tighten_bounds(Span* span, const int32_t* ranks) noexcept nogil:
    """Shrink the bounds to the runs. They never widen, even if corrupt ranks are unsorted."""
    cdef Py_ssize_t i, low = span.high, high = span.low
    for i in range(span.n_runs):
        low = min(low, <Py_ssize_t>ranks[span.runs[i].start])
        high = max(high, <Py_ssize_t>ranks[span.runs[i].stop - 1])
    span.low, span.high = max(span.low, low), min(span.high, high)


cdef inline double _bisect_span(Span* upper, Span* lower, LeafArrays arrays) noexcept nogil:
    """Move the lower half of a span's ranks to `lower`, and return their mass."""
    cdef Py_ssize_t i, cut, n_lower = 0, n_upper = 0, middle = (upper.low + upper.high) >> 1
    cdef double mass = 0
    cdef Run run
    _find_cuts(upper, arrays.ranks, middle)
    for i in range(upper.n_runs):
        run = upper.runs[i]
        cut = run.cut
        lower.runs[n_lower] = Run(run.start, run.start, cut, run.mass)
        n_lower += cut > run.start
        if arrays.shares == NULL:
            mass += (cut - run.start) * run.mass
        elif cut > run.start:
            mass += arrays.shares[cut - 1] - run.mass
            run.mass = arrays.shares[cut - 1]
        upper.runs[n_upper] = Run(cut, cut, run.stop, run.mass)
        n_upper += cut < run.stop
    lower.n_runs, lower.low, lower.high = n_lower, upper.low, middle
    upper.n_runs, upper.low = n_upper, middle + 1
    return mass


cdef void _select_row_ranks(
    Span* spans, LeafArrays arrays, const double* fractions, Py_ssize_t* selected
) noexcept nogil:
    """Find the ranks at the sorted `fractions` of `spans[0]`; `spans` is the stack."""
    cdef double full_mass = spans.n_runs * (1 - TOLERANCE)
    cdef Py_ssize_t k, top = 0
    cdef Span* span
    cdef Span* lower
    while top >= 0:
        span = &spans[top]
        if span.first_quantile < span.stop_quantile:
            _tighten_bounds(span, arrays.ranks)
            if span.low < span.high:
                top += 1
                lower = &spans[top]
                lower.mass_below, lower.first_quantile = span.mass_below, span.first_quantile
                span.mass_below += _bisect_span(span, lower, arrays)
                k = span.first_quantile
                while k < span.stop_quantile and fractions[k] * full_mass <= span.mass_below:
                    k += 1
                lower.stop_quantile = span.first_quantile = k
                continue
            for k in range(span.first_quantile, span.stop_quantile):
                selected[k] = span.low
        top -= 1


def select_ranks(
    const Py_ssize_t[:, ::1] nodes,
    const int32_t[::1] starts,
    const int32_t[:, ::1] ranks,
    const double[:, ::1] shares,
    Py_ssize_t n_ranks,
    const double[::1] fractions,
    Py_ssize_t[:, ::1] selected,
):
    """Write each row's ranks at the sorted `fractions`.

    `nodes[i, t]` is the index in `starts` of row i's leaf in tree t. The caller has checked the
    shapes; the contents of the arrays may come from a file and are not trusted.
    """
    cdef Py_ssize_t i, t, start, stop, n_trees = ranks.shape[0], n_rows = ranks.shape[1]
    cdef LeafArrays arrays = LeafArrays(&ranks[0, 0], NULL)
    if shares is not None:
        arrays.shares = &shares[0, 0]
    cdef Span[MAX_SPANS] spans
    cdef bint is_corrupt = False
    cdef Run* runs = <Run*>PyMem_Malloc(MAX_SPANS * n_trees * sizeof(Run))
    if runs == NULL:
        raise MemoryError
    with nogil:
        for i in range(MAX_SPANS):
            spans[i].runs = runs + i * n_trees
        for i in range(nodes.shape[0]):
            for t in range(n_trees):
                start, stop = starts[nodes[i, t]], starts[nodes[i, t] + 1]
                is_corrupt |= (start < 0) | (stop <= start) | (stop > n_rows)
                start, stop = t * n_rows + start, t * n_rows + stop
                runs[t] = Run(start, start, stop, 0)
                if arrays.shares == NULL:
                    runs[t].mass = 1.0 / (stop - start)
            if is_corrupt:
                break
            spans[0] = Span(runs, n_trees, 0, n_ranks - 1, 0, fractions.shape[0], 0)
            _select_row_ranks(spans, arrays, &fractions[0], &selected[i, 0])
    PyMem_Free(runs)
    if is_corrupt:
        raise ValueError("The model's leaf_targets.starts is corrupt. Fit it again.")
