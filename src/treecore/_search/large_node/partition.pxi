# Stage 6 for a large node: partition each run, and join the parts.

cdef struct RunPartition:
    const SplitInfo* split  # with its threshold
    int32_t* right_rows  # each run's, at the run's own offset; the left rows stay in the run
    int32_t* left_counts
    int32_t* right_counts


cdef int partition_run(
    const RunPass* run_pass, Py_ssize_t run, int32_t* indices, int count, RunState* state
) except -1 nogil:
    cdef const NodeStatistics* node = run_pass.node
    cdef const RunPartition* partition = <const RunPartition*>run_pass.context
    cdef const SplitInfo* split = partition.split
    cdef NodeRows rows
    allocate_rows(&rows, indices, count, &state.workspace, ROW_ARRAYS)
    cdef FeatureBlock* block = &state.blocks[0].block
    cdef int32_t* left = <int32_t*>rows.statistics
    cdef int32_t* right = left + count + CODE_ROWS
    cdef Cursors cursors = Cursors(left, right)
    cdef int32_t feature = split.feature_index
    create_blocks(node, &feature, 0, 1, state.blocks)
    allocate_block_rows(state.blocks, 1, count, &state.workspace, False)
    gather_lanes(&node.config.data, indices, count, block, block.codes, 1)
    if split.kind == BY_CATEGORY:
        partition_by_category(node, &rows, split, block.features, &cursors, &state.workspace)
    elif split.low_code == split.high_code:
        partition_within_code(node, &rows, split, block.codes, 0, &cursors)
    else:
        distribute_by_code(&rows, split, block.codes, 0, &cursors, NULL, 0, 0)
    cdef Py_ssize_t n_left = cursors.left - left
    partition.left_counts[run], partition.right_counts[run] = n_left, count - n_left
    memcpy(indices, left, n_left * sizeof(int32_t))
    memcpy(partition.right_rows + run * RUN_ROWS, right, (count - n_left) * sizeof(int32_t))
    return 0


cdef int partition_large_node(
    const NodeStatistics* node, const NodeRows* rows, const SplitInfo* split, NodeTask* task,
    RunTeam team, Workspace* workspace,
) except -1 nogil:
    cdef Py_ssize_t n_runs = count_runs(rows.count)
    cdef int32_t* counts = <int32_t*>get_buffer(workspace, RUN_RESULTS, 8 * n_runs)
    cdef RunPartition partition = RunPartition(
        split, get_spare_rows(workspace, rows.count), counts, counts + n_runs
    )
    write_split(split, task.node)
    team.run(partition_run, node, rows, &partition)
    task.n_left = join_runs(task.rows, task.rows, partition.left_counts, n_runs)
    join_runs(task.rows + task.n_left, partition.right_rows, partition.right_counts, n_runs)
    return 0
