# A large node keeps nothing for each row but its index. Each stage is a pass over short runs of
# rows, which any thread may take. No result depends on which thread took a run.

cdef enum:
    MIN_LARGE_ROWS = 131072
    MAX_LARGE_CLASSES = 32
    MAX_LARGE_CATEGORIES = 1024  # each gets a bin
    BLOCKS_PER_GROUP = FEATURE_GROUP_SIZE // LANES

# One thread's memory.
cdef struct RunState:
    Workspace workspace
    BlockState[BLOCKS_PER_GROUP] blocks
    double[MAX_LARGE_CLASSES] class_weights

ctypedef int (*RunFunction)(const RunPass*, Py_ssize_t, int32_t*, int, RunState*) except -1 nogil

cdef struct RunPass:
    RunFunction function  # takes a run's index, its rows and their count
    const NodeStatistics* node
    const void* context
    int32_t* rows
    Py_ssize_t n_rows
    int64_t next_run


cdef inline bint can_search_in_runs(const NodeStatistics* node) noexcept nogil:
    cdef const SearchConfig* config = node.config
    cdef const double* penalties = config.category_penalties
    cdef int column
    for column in range(config.data.X.n_columns if config.data.has_categories else 0):
        if config.data.columns[column].n_categories > MAX_LARGE_CATEGORIES or (
            penalties != NULL and penalties[column]  # the chance correction reads every row
        ):
            return False
    return can_reload_rows(node) and config.n_classes < MAX_LARGE_CLASSES


cdef inline Py_ssize_t count_runs(Py_ssize_t n_rows) noexcept nogil:
    return (n_rows + RUN_ROWS - 1) // RUN_ROWS


cdef inline int32_t* get_spare_rows(Workspace* workspace, Py_ssize_t n_rows) except NULL nogil:
    return <int32_t*>get_buffer(workspace, SPARE_ROWS, (n_rows + CHUNK_SIZE) * sizeof(int32_t))


cdef Py_ssize_t join_runs(
    int32_t* out, const int32_t* rows, const int32_t* counts, Py_ssize_t n_runs
) noexcept nogil:
    """Concatenate the first `counts[i]` rows of each run, and return how many there are."""
    cdef Py_ssize_t run, total = 0
    for run in range(n_runs):
        memmove(out + total, rows + run * RUN_ROWS, counts[run] * sizeof(int32_t))
        total += counts[run]
    return total


cdef int process_runs(RunPass* run_pass, RunState* state) except -1 nogil:
    cdef int64_t run, start
    while (run := load_atomic(&run_pass.next_run)) < count_runs(run_pass.n_rows):
        if replace_atomic(&run_pass.next_run, run, run + 1):
            start = run * RUN_ROWS
            run_pass.function(
                run_pass, run, run_pass.rows + start,
                min(run_pass.n_rows - start, <int64_t>RUN_ROWS), state,
            )
            count_work(&state.workspace, RUN_ROWS * FEATURE_GROUP_SIZE)
    return 0


@cython.final
cdef class RunTeam:
    """The threads that share a large node's passes."""

    cdef Buffer buffer
    cdef RunState* states
    cdef int capacity
    cdef int size  # for the current node
    cdef RunPass run_pass

    def __dealloc__(self):
        self.release_states()

    cdef void release_states(self) noexcept nogil:
        cdef int index
        for index in range(self.capacity):
            release_workspace(&self.states[index].workspace)
        release_buffer(&self.buffer)
        self.capacity = 0

    cdef int resize(self, int size) except -1 nogil:
        if size > self.capacity:
            self.release_states()
            self.states = <RunState*>reserve_buffer(&self.buffer, size * sizeof(RunState))
            memset(self.states, 0, size * sizeof(RunState))
            self.capacity = size
        self.size = size
        return 0

    cdef int run(
        self, RunFunction function, const NodeStatistics* node, const NodeRows* rows,
        const void* context,
    ) except -1 nogil:
        self.run_pass = RunPass(function, node, context, rows.indices, rows.count, 0)
        if self.size == 1 or rows.count <= RUN_ROWS:
            return process_runs(&self.run_pass, self.states)
        with gil:
            run_tasks(self.process_runs, range(self.size), self.size)
        return 0

    def process_runs(self, int thread_index):
        with nogil:
            process_runs(&self.run_pass, self.states + thread_index)
