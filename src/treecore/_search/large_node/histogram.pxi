# Stages 2 and 3 for a large node: each thread sums its runs, and the histograms are added.

cdef struct BlockGroup:
    BlockState* states
    int n_blocks


cdef int copy_blocks_to_threads(BlockGroup group, RunTeam team) except -1 nogil:
    """Each copy has capacity for a run, and still refers to the group's histograms."""
    cdef RunState* state
    cdef int index
    for index in range(team.size):
        state = team.states + index
        memcpy(state.blocks, group.states, group.n_blocks * sizeof(BlockState))
        allocate_block_rows(state.blocks, group.n_blocks, RUN_ROWS, &state.workspace, False)
    return 0


cdef int add_run_to_histograms(
    const RunPass* run_pass, Py_ssize_t run, int32_t* indices, int count, RunState* state
) except -1 nogil:
    cdef NodeRows rows
    allocate_rows(&rows, indices, count, &state.workspace, ROW_ARRAYS)
    reload_rows(run_pass.node, &rows)
    add_rows_to_blocks(
        run_pass.node, &rows, state.blocks, (<const BlockGroup*>run_pass.context).n_blocks
    )
    return 0


cdef int sum_runs(
    const NodeStatistics* node, const NodeRows* rows, BlockGroup group, RunTeam team
) except -1 nogil:
    """Add rows to the group's histograms."""
    cdef Histogram* histogram
    cdef Vec* memory
    cdef Py_ssize_t i, b, index
    copy_blocks_to_threads(group, team)
    for index in range(1, team.size):
        memory = <Vec*>get_buffer(
            &team.states[index].workspace, HISTOGRAMS,
            count_histogram_vectors(group) * sizeof(Vec),
        )
        for b in range(group.n_blocks):
            histogram = &team.states[index].blocks[b].histogram
            histogram.sums, histogram.counts = memory, memory + (histogram.counts - histogram.sums)
            clear_histogram(histogram, 0)
            memory += histogram.size
    team.run(add_run_to_histograms, node, rows, &group)
    for index in range(1, team.size):
        for b in range(group.n_blocks):
            histogram = &group.states[b].histogram
            memory = team.states[index].blocks[b].histogram.sums
            for i in range(histogram.size):
                histogram.sums[i] += memory[i]
    return 0


cdef inline size_t count_histogram_vectors(BlockGroup group) noexcept nogil:
    cdef size_t count = 3  # which `clear_histogram` may write beyond the last
    cdef int b
    for b in range(group.n_blocks):
        count += group.states[b].histogram.size
    return count


cdef int build_large_histograms(
    const NodeStatistics* node, const NodeRows* rows, int first, int count, HistogramReuse reuse,
    BlockGroup group, FeatureSearcher* searcher, RunTeam team,
) except -1 nogil:
    if reuse.subtracted_rows != NULL:
        negate_histograms(group.states, group.n_blocks)
        sum_runs(node, reuse.subtracted_rows, group, team)
        negate_histograms(group.states, group.n_blocks)
        return 0
    create_blocks(node, node.config.features + first, first, count, group.states)
    allocate_block_rows(group.states, group.n_blocks, RANGE_ROWS, &searcher.workspace, True)
    reserve_histograms(node, first, group.n_blocks, reuse, searcher)
    searcher.free_histograms = plan_streamed_blocks(
        node, rows, group.states, group.n_blocks, searcher.free_histograms, &searcher.workspace
    )
    return sum_runs(node, rows, group, team)
