# The state of one Shapley traversal, and its memory. path_dependent.pxi defines the terms.
# A "set" is one double for each of the `width` rows being explained.

from libc.stdint cimport int32_t, uint8_t

# Left to vectorise plain loops, gcc 12 made this kernel three times slower.
cdef extern from *:
    """
    #if defined(__AVX2__) && defined(__GNUC__)
    typedef double Vector __attribute__((vector_size(32), may_alias));
    #elif defined(__GNUC__)
    typedef double Vector __attribute__((vector_size(16), may_alias));
    #else
    typedef double Vector;
    #endif
    #ifdef __GNUC__
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #endif
    """
    ctypedef long double Vector  # to Cython, a number that is not a double

# A node on the current path, and the edge into it. The root stands in for "no previous edge".
cdef struct PathEntry:
    Py_ssize_t node, feature
    PathEntry* previous  # the last edge above on the same feature
    double zero_fraction
    Vector* inverse  # per point: 1 / factor, for a row that is on
    Vector* slope  # per point, for a row that is on
    Vector* on_change  # per point: the change of slope for a row that stays on
    Vector* leaving_change  # and for one that leaves here
    double* on  # a set
    double* product  # a set per point
    double* total  # a set per output and point
    # Most outputs of a classifier are 0 in a small subtree; only the others are active.
    Py_ssize_t active_count
    int32_t* active_outputs
    uint8_t* is_active

cdef struct Partner:  # a feature that interacts with the current one
    Py_ssize_t feature
    double* pair  # a set

cdef struct TraversalState:
    PathEntry* path
    PathEntry** last_edge  # per feature
    Vector* points
    Vector* off_slope  # per point: the slope for a row that is not on
    Vector* on_ratio  # per point, for the current edge: see _compute_edge_factors
    Vector* leaving_ratio
    double* values  # a set per feature
    double* attributions  # a set per feature and output
    double* pair_attributions  # a set per pair of features and output; NULL if not requested
    uint8_t* pair_is_used  # most pairs of a wide table are on no path
    Partner* partners
    double* amounts  # a set per point: what `_attribute_pairs` attributes
    double* terms  # a set per term of the current leaf
    int32_t* term_features
    Py_ssize_t width, n_outputs, n_tree_outputs
    Py_ssize_t n_points, first_output  # of the current tree

# What determines the memory for explaining a model. Maxima are over its trees.
cdef struct ModelSize:
    Py_ssize_t n_features, n_outputs, n_tree_outputs
    Py_ssize_t max_path_length, max_path_features, max_terms, max_points


cdef inline char* allocate_zeros(list owner, size_t n_bytes) except NULL:
    """Memory, aligned to a cache line, that lives as long as `owner`."""
    cdef bytes memory = bytes(n_bytes + 64)  # calloc, so untouched pages cost nothing
    cdef char* start = memory
    owner.append(memory)
    return start + (-<size_t>start & 63)


cdef inline double* allocate_doubles(list owner, size_t count) except NULL:
    return <double*>allocate_zeros(owner, count * sizeof(double))


cdef inline TraversalState create_traversal(
    const ModelSize* size, Py_ssize_t width, bint has_pairs, list owner
) except *:
    cdef Py_ssize_t n_features = size.n_features, n_outputs = size.n_tree_outputs
    cdef Py_ssize_t max_path_length = size.max_path_length, n_points = size.max_points
    cdef Py_ssize_t i, n_pairs, n_vectors = n_points * sizeof(double) // sizeof(Vector) + 1
    cdef TraversalState state
    state.width, state.n_outputs, state.n_tree_outputs = width, size.n_outputs, n_outputs
    state.path = <PathEntry*>allocate_zeros(owner, max_path_length * sizeof(PathEntry))
    state.last_edge = <PathEntry**>allocate_zeros(owner, n_features * sizeof(PathEntry*))
    state.points = <Vector*>allocate_zeros(owner, 4 * n_vectors * sizeof(Vector))
    state.off_slope = state.points + n_vectors
    state.on_ratio, state.leaving_ratio = state.points + 2 * n_vectors, state.points + 3 * n_vectors
    state.values = allocate_doubles(owner, n_features * width)
    state.attributions = allocate_doubles(owner, n_features * size.n_outputs * width)
    state.pair_attributions = NULL
    if has_pairs:
        n_pairs = n_features * (n_features - 1) // 2 * size.n_outputs
        state.pair_attributions = allocate_doubles(owner, n_pairs * width)
        state.pair_is_used = <uint8_t*>allocate_zeros(owner, n_pairs)
        state.partners = <Partner*>allocate_zeros(owner, n_features * sizeof(Partner))
    state.amounts = allocate_doubles(owner, n_points * width)
    state.terms = allocate_doubles(owner, size.max_terms * width)
    state.term_features = <int32_t*>allocate_zeros(owner, size.max_terms * sizeof(int32_t))
    cdef size_t entry_size = 63 + (
        4 * n_vectors * sizeof(Vector)
        + (1 + n_points * (1 + n_outputs)) * width * sizeof(double)
        + (n_outputs + 1) * (sizeof(int32_t) + 1)
    ) & ~63
    cdef char* memory = allocate_zeros(owner, max_path_length * entry_size)
    cdef PathEntry* entry
    for i in range(max_path_length):
        entry = state.path + i
        entry.inverse = <Vector*>(memory + i * entry_size)
        entry.slope = entry.inverse + n_vectors
        entry.on_change = entry.slope + n_vectors
        entry.leaving_change = entry.on_change + n_vectors
        entry.on = <double*>(entry.leaving_change + n_vectors)
        entry.product = entry.on + width
        entry.total = entry.product + n_points * width
        entry.active_outputs = <int32_t*>(entry.total + n_outputs * n_points * width)
        entry.is_active = <uint8_t*>(entry.active_outputs + n_outputs + 1)
    state.path.zero_fraction = 1
    for i in range(n_features):
        state.last_edge[i] = state.path
    return state
