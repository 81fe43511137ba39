# The loop over a tree's splits, best first, and the memory of its leaves.

cdef enum:
    MIN_SHARED_ROWS = 600  # per thread, below which one thread partitions and sums all shards
    MAX_POOL_BYTES = 1 << 27
    ROWS_PER_CANCELLATION_CHECK = 1 << 22

# Leaves that may be split, as a binary heap, and unused histograms.
cdef struct Frontier:
    BoostNode** heap
    int size
    LeafMemory* free_memory
    size_t used_bytes


cdef inline size_t get_leaf_memory_size(const Booster* booster) noexcept nogil:
    cdef size_t n_arrays = 1 if booster.data.sorted_rows == NULL else 3
    return 128 + n_arrays * booster.data.n_bins * sizeof(Sums) + 9 * <size_t>booster.data.n_columns


cdef int acquire_memory(
    const Booster* booster, Frontier* frontier, BoostNode* node
) except -1 nogil:
    cdef LeafMemory* memory = frontier.free_memory
    cdef Py_ssize_t exact_size = 0 if booster.data.sorted_rows == NULL else booster.data.n_bins
    if memory != NULL:
        frontier.free_memory = memory.next_free
    else:
        memory = <LeafMemory*>malloc(get_leaf_memory_size(booster))
        if memory == NULL:
            with gil:
                raise MemoryError
        memory.histogram = <Sums*>((<size_t>memory + 128) & ~<size_t>63)
        memory.signed_sums = <Excursion*>(memory.histogram + booster.data.n_bins)
        memory.excursions = memory.signed_sums + exact_size
        memory.gain_bounds = <double*>(memory.excursions + exact_size)
        memory.is_candidate = <uint8_t*>(memory.gain_bounds + booster.data.n_columns)
    frontier.used_bytes += get_leaf_memory_size(booster)
    node.memory = memory
    return 0


cdef void release_memory(
    const Booster* booster, Frontier* frontier, BoostNode* node
) noexcept nogil:
    if node.memory != NULL:
        node.memory.next_free, frontier.free_memory = frontier.free_memory, node.memory
        frontier.used_bytes -= get_leaf_memory_size(booster)
        node.memory = NULL


cdef inline bint precedes(const BoostNode* first, const BoostNode* second) noexcept nogil:
    return first.gain_bound > second.gain_bound or (
        first.gain_bound == second.gain_bound and first < second
    )


cdef void push_leaf(const Booster* booster, Frontier* frontier, BoostNode* node) noexcept nogil:
    """Queue a searched leaf, unless no split of it gains more than rounding can."""
    cdef int index = frontier.size
    if not node.gain_bound > get_tie_tolerance() * fabs(start_scan(booster, node).score):
        release_memory(booster, frontier, node)
        return
    while index and precedes(node, frontier.heap[(index - 1) // 2]):
        frontier.heap[index], index = frontier.heap[(index - 1) // 2], (index - 1) // 2
    frontier.heap[index] = node
    frontier.size += 1
    if frontier.used_bytes > MAX_POOL_BYTES:  # its rows are summed again if it is split
        release_memory(booster, frontier, node)


cdef BoostNode* pop_leaf(Frontier* frontier) noexcept nogil:
    cdef BoostNode** heap = frontier.heap
    cdef BoostNode* first = heap[0]
    cdef int index = 0, child = 1
    frontier.size -= 1
    while child < frontier.size:
        child += child + 1 < frontier.size and precedes(heap[child + 1], heap[child])
        if precedes(heap[frontier.size], heap[child]):
            break
        heap[index], index, child = heap[child], child, 2 * child + 1
    heap[index] = heap[frontier.size]
    return first


cdef void sum_shard(void* context, int part) noexcept nogil:
    """Add one shard's rows of the smaller node to a histogram."""
    cdef Booster* booster = <Booster*>context
    cdef const RowRanges* ranges = &booster.smaller.ranges[part]
    cdef Shard* shard = &booster.shards[part if booster.n_active_shards > 1 else 0]
    add_rows(booster, shard, booster.rows + ranges.starts[0], ranges.counts[0], shard.histogram)


cdef void start_shard(void* context, int part) noexcept nogil:
    cdef Booster* booster = <Booster*>context
    quantize_shard(booster, &booster.shards[part])
    booster.smaller.ranges[part] = draw_sample(booster, &booster.shards[part])
    sum_shard(context, part)


cdef void split_shard(void* context, int part) noexcept nogil:
    partition_shard(<Booster*>context, part)
    if (<Booster*>context).larger != NULL:
        sum_shard(context, part)


cdef void run_row_job(
    Booster* booster, ThreadTeam* team, JobFunction function, Py_ssize_t n_rows
) noexcept nogil:
    """Run `function` on every shard. The first shard gets the total of the rows that it sums."""
    cdef Shard* shards = booster.shards
    cdef int part
    if booster.load_sums != NULL:
        booster.n_active_shards = 1
        booster.load_sums(booster.sums_source, function == split_shard)
        return
    booster.n_active_shards = booster.n_shards if n_rows >= MIN_SHARED_ROWS * team.size else 1
    for part in range(booster.n_active_shards):
        shards[part].total, shards[part].squares = Sums(0, 0), 0
    if booster.n_active_shards == 1:
        for part in range(booster.n_shards):
            function(booster, part)
        return
    run_job(team, function, booster)
    for part in range(1, booster.n_shards):
        shards[0].total = add_sums(shards[0].total, shards[part].total)
        shards[0].squares += shards[part].squares


cdef int search_alone(
    Booster* booster, ThreadTeam* team, Frontier* frontier, BoostNode* node, JobFunction function,
    Py_ssize_t n_rows,
) except -1 nogil:
    """Search a node that has no sibling to subtract, after `function` has summed its rows."""
    booster.smaller, booster.larger = node, NULL
    acquire_memory(booster, frontier, node)
    run_row_job(booster, team, function, n_rows)
    node.total, node.squares = booster.shards[0].total, booster.shards[0].squares
    node.node.n_rows = get_count(&booster.scale, node.total)
    draw_candidates(booster, node)
    run_job(team, search_columns, booster)
    return 0


cdef BoostNode* add_node(
    Booster* booster, BoostNode* parent, Sums total, uint64_t seed
) noexcept nogil:
    cdef BoostNode* node = &booster.nodes[booster.n_nodes]
    cdef RowRanges* ranges = node.ranges
    memset(node, 0, sizeof(BoostNode))
    node.parent, node.ranges, node.total, node.seed = parent, ranges, total, seed
    node.node.n_rows = get_count(&booster.scale, total)
    node.depth = 0 if parent == NULL else parent.depth + 1
    node.lower_bound, node.upper_bound = -INFINITY, INFINITY
    booster.n_nodes += 1
    return node


cdef void add_children(Booster* booster, BoostNode* node) noexcept nogil:
    cdef Sums right_total = subtract_sums(node.total, node.best.left)
    cdef int new_label = (booster.n_nodes + 1) // 2
    cdef BoostNode* left = add_node(
        booster, node, node.best.left, draw_bits(node.seed, LEFT_STREAM)
    )
    cdef BoostNode* right = add_node(booster, node, right_total, draw_bits(node.seed, RIGHT_STREAM))
    node.node.left, node.node.right = &left.node, &right.node
    left.lower_bound = right.lower_bound = node.lower_bound
    left.upper_bound = right.upper_bound = node.upper_bound
    divide_bounds(
        booster, node, compute_node_step(booster, left), compute_node_step(booster, right)
    )
    if left.node.n_rows > right.node.n_rows:
        left, right = right, left
    booster.parent, booster.smaller, booster.larger = node, left, right
    left.label, right.label = new_label, node.label
    booster.leaves[left.label], booster.leaves[right.label] = left, right


cdef int split_leaf(
    Booster* booster, ThreadTeam* team, Frontier* frontier, BoostNode* node
) except -1 nogil:
    """Partition a leaf's rows, and search its children if they may be split."""
    describe_split(booster, node)
    add_children(booster, node)
    cdef BoostNode* smaller = booster.smaller
    cdef BoostNode* larger = booster.larger
    if smaller.label + 1 < booster.config.max_leaf_nodes and can_split(booster, larger):
        acquire_memory(booster, frontier, smaller)
        larger.memory, node.memory = node.memory, NULL
    else:
        release_memory(booster, frontier, node)
        booster.larger = NULL
    run_row_job(booster, team, split_shard, node.node.n_rows)
    if booster.larger == NULL:
        return 0
    smaller.squares = booster.shards[0].squares
    larger.squares = node.squares - smaller.squares
    draw_candidates(booster, smaller)
    draw_candidates(booster, larger)
    run_job(team, search_columns, booster)
    collect_best(booster, smaller, 0)
    collect_best(booster, larger, 1)
    push_leaf(booster, frontier, smaller)
    push_leaf(booster, frontier, larger)
    return 0


cdef int grow_nodes(
    Booster* booster, ThreadTeam* team, Frontier* frontier, uint64_t seed
) except -1 nogil:
    cdef BoostNode* node = add_node(booster, NULL, Sums(0, 0), seed)
    cdef int64_t work = 0
    booster.leaves[0] = node
    search_alone(booster, team, frontier, node, start_shard, booster.data.n_rows)
    collect_best(booster, node, 0)
    push_leaf(booster, frontier, node)
    while frontier.size and booster.n_nodes // 2 + 1 < booster.config.max_leaf_nodes:
        node = pop_leaf(frontier)
        if node.memory == NULL:
            search_alone(booster, team, frontier, node, sum_shard, node.node.n_rows)
        if booster.data.sorted_rows != NULL and not node.is_refined:
            # Most leaves are never split, so bins are refined only when their bound is the best.
            if node.best.feature >= 0:
                locate_best(booster, node)
            booster.parent, node.is_refined = node, True
            run_job(team, refine_columns, booster)
            collect_best(booster, node, 0)
            push_leaf(booster, frontier, node)
        else:
            split_leaf(booster, team, frontier, node)
        work += node.node.n_rows + booster.data.n_bins // 16
        if work > ROWS_PER_CANCELLATION_CHECK:
            work = 0
            with gil:
                check_cancellation()
    return 0


cdef void clear_tree(Booster* booster, Frontier* frontier) noexcept nogil:
    cdef int i
    for i in range(booster.n_nodes):
        release_memory(booster, frontier, &booster.nodes[i])
        free(booster.nodes[i].node.categories)
    booster.n_nodes = frontier.size = 0
