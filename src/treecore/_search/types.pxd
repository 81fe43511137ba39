# The records that the search shares with the node loop and the quantizer.

from libc.stdint cimport int8_t, int16_t, int32_t, uint64_t

from treecore._common.matrix cimport Matrix, SparseIndex

cdef enum:
    FIRST_CODE = -32768
    MISSING_CODE = 32767
    MAX_CODES = 65535
    MAX_BATCH_NODES = 16  # in the widest build
    MAX_BATCH_ROWS = 512  # of each

cdef enum Side:
    UNDECIDED = -1
    RIGHT = 0
    LEFT = 1

# A column's values have 16-bit codes that never decrease as the value increases.
cdef struct QuantizedColumn:
    double* values  # by code - FIRST_CODE, if each code stands for one value; else NULL
    double mode_value
    int32_t n_codes  # more than MAX_CODES if values share codes
    int32_t n_categories  # 0 unless the column is split by subsets
    int16_t mode_code  # the code that a very common value has to itself, or MISSING_CODE
    bint has_missing

cdef struct QuantizedData:
    Matrix X
    int16_t* codes  # row-major, with padding at the end
    QuantizedColumn* columns
    bint has_categories
    const int32_t* source_rows  # the row of X for each row of a compact copy; else NULL
    const SparseIndex* sparse  # or NULL; if set, X has only a shape, and there are no codes

# What is constant while one tree grows.
cdef struct SearchConfig:
    QuantizedData data
    const double* y  # n_rows x n_outputs, or NULL
    const int32_t* labels  # likewise
    const double* weights  # NULL if all are equal
    bint has_integer_weights  # all are equal, or integers up to 256, such as bootstrap counts
    int n_outputs
    int n_classes  # of the output with the most; 1 for regression
    int n_values  # doubles that follow each Node, unless has_sparse_values
    bint has_sparse_values  # a count follows instead, then (class, probability) for those present
    const int32_t* features  # the columns that may be split on, increasing
    int n_features
    int max_features
    int max_codes  # of those features
    bint draws_features
    int32_t min_leaf_rows
    double min_leaf_weight
    bint has_random_splits
    const int8_t* monotonic_signs  # by column, or NULL
    const double* category_penalties  # by column, or NULL
    int n_node_threads  # for the root; other nodes get a part
    Py_ssize_t min_thread_values  # rows times features that are worth a thread
    int32_t n_root_rows
    bint is_best_first
    bint is_inspected  # the rows of a prepared node are read, so even a large one loads them
    const int32_t* linear_features
    int n_linear_features

cdef struct Node:
    Node* left  # NULL at a leaf
    Node* right
    double weight
    double impurity
    double threshold
    int32_t* categories  # a count, then 2 * category + side for each category present; or NULL
    int32_t n_rows
    int32_t feature
    int32_t index  # in preorder, once the tree is flattened
    int8_t missing_side
    int8_t has_positive_gain

# A node waiting to be split.
cdef struct NodeTask:
    Node* node
    int32_t* rows  # increasing; the split reorders them into the left's and then the right's
    int32_t depth
    int32_t zero_gain_count  # large ancestors whose best split gained nothing
    int32_t n_left
    bint is_tried
    double gain  # the impurity decrease
    uint64_t seed
    double lower_bound  # on the node's value, from monotonic constraints
    double upper_bound
    NodeTask* children  # in best-first growth, once `is_tried`; NULL at a leaf


cdef inline double* get_node_values(const Node* node) noexcept nogil:
    return <double*>(node + 1)


cdef inline Py_ssize_t get_source_row(const QuantizedData* data, Py_ssize_t row) noexcept nogil:
    return row if data.source_rows == NULL else data.source_rows[row]


cdef inline double get_tie_tolerance() noexcept nogil:
    """Quantities closer than this, relative to their scale, are equal."""
    return 1e-12


cdef inline size_t get_node_size(const SearchConfig* config, int32_t n_rows) noexcept nogil:
    if config.has_sparse_values:
        return sizeof(Node) + (1 + 2 * min(n_rows, config.n_classes)) * sizeof(double)
    return sizeof(Node) + config.n_values * sizeof(double)
