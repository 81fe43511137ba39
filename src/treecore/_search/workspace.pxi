# One thread's temporary memory.

cdef enum:
    WORK_BETWEEN_POLLS = 20000000

cdef enum BufferId:
    FEATURE_ORDER
    NODE_BATCH
    NODE_ARRAYS
    STATISTIC_ARRAYS
    ROW_ARRAYS
    ROW_INDEX_ARRAYS
    LOW_PARTS
    CAPPED_NODE
    FALLBACK_NODE
    BLOCK_STATES
    BLOCK_ROWS
    RUN_CODES
    RUN_RESULTS
    SPARE_ROWS
    KEPT_BLOCK_STATES
    KEPT_BLOCK_ROWS
    BIN_INDICES
    HISTOGRAMS
    SMALLER_CHILD_ROWS
    RAW_VALUES
    SORT_ENTRIES
    SORT_BUFFER
    CANDIDATE_GAINS
    CODE_SUMS
    CATEGORY_MAP
    CATEGORY_SUMS
    CATEGORY_LISTS
    STATISTIC_ORDER
    RESIDUAL_SUMS
    BEST_CATEGORIES
    CRITERION_ROWS  # the last four belong to the criterion
    CRITERION_CATEGORIES
    CRITERION_SUMS
    CRITERION_COSTS
    N_BUFFERS

cdef struct Workspace:
    Buffer[<int>N_BUFFERS] buffers
    int64_t work
    double* sums  # three vectors of sums
    double* base
    double* zeros
    double* batch  # width x BATCH_STRIDE
    Vec* vectors  # 5 x width
    int32_t* row_buffer  # each with capacity for the node's rows
    int32_t* boundary_buffer
    const FeatureBlock* loaded_block  # of those that share a buffer


cdef inline void* get_buffer(Workspace* workspace, BufferId name, size_t size) except NULL nogil:
    """A buffer that grows loses its contents."""
    if size < workspace.buffers[<int>name].size:
        return workspace.buffers[<int>name].start
    return grow_buffer(workspace, name, size)


cdef void* grow_buffer(Workspace* workspace, BufferId name, size_t size) except NULL nogil:
    if name in (ROW_ARRAYS, BLOCK_ROWS, RUN_CODES, SMALLER_CHILD_ROWS):
        return reserve_dense_buffer(&workspace.buffers[<int>name], size)
    return reserve_buffer(&workspace.buffers[<int>name], size)


cdef inline void* get_zeroed_buffer(
    Workspace* workspace, BufferId name, size_t size
) except NULL nogil:
    """The caller zeroes what it wrote, so that a use costs only the entries that it touches."""
    if size >= workspace.buffers[<int>name].size:
        grow_buffer(workspace, name, size)
        memset(workspace.buffers[<int>name].start, 0, workspace.buffers[<int>name].size)
    return workspace.buffers[<int>name].start


cdef inline double* get_doubles(
    Workspace* workspace, BufferId name, Py_ssize_t count
) except NULL nogil:
    """With capacity for whole vectors."""
    return <double*>get_buffer(workspace, name, (count + LANES) * sizeof(double))


cdef inline size_t get_max_width(const SearchConfig* config) noexcept nogil:
    return 2 * (STATISTICS + <size_t>config.n_values + 1)


cdef int start_workspace(Workspace* workspace, const SearchConfig* config) except -1 nogil:
    cdef size_t width = get_max_width(config)
    cdef size_t size = width * (3 * sizeof(Vec) + (BATCH_STRIDE + 3) * sizeof(double))
    workspace.vectors = <Vec*>memset(get_buffer(workspace, STATISTIC_ARRAYS, size), 0, size)
    workspace.batch = <double*>(workspace.vectors + 3 * width)
    workspace.sums = workspace.batch + BATCH_STRIDE * width
    workspace.base, workspace.zeros = workspace.sums + width, workspace.sums + 2 * width
    return 0


cdef inline int reserve_row_buffers(Workspace* workspace, Py_ssize_t n_rows) except -1 nogil:
    workspace.row_buffer = <int32_t*>get_buffer(workspace, ROW_INDEX_ARRAYS, 8 * (n_rows + 8))
    workspace.boundary_buffer = workspace.row_buffer + n_rows + 8
    return 0


cdef void release_workspace(Workspace* workspace) noexcept nogil:
    cdef int index
    for index in range(<int>N_BUFFERS):
        release_buffer(&workspace.buffers[index])


cdef inline int count_work(Workspace* workspace, int64_t work) except -1 nogil:
    workspace.work += work
    if workspace.work > WORK_BETWEEN_POLLS:
        poll_cancellation(workspace)
    return 0


cdef int poll_cancellation(Workspace* workspace) except -1 with gil:
    workspace.work = 0
    check_cancellation()
    return 0
