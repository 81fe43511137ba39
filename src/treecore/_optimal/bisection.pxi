# Branch and bound over the cuts of a node of depth 2 or more. These functions are mutually
# recursive, to at most MAX_DEPTH * MAX_BISECTIONS frames.

# Up to this ratio of outer to inner rows, a side keeps the leaf limits.
cdef double MAX_OUTER_RATIO = 1.125
# An interval's bound omits the cost of its rows, so a stump's may be low by a fraction of that.
# Slack in deeper subtrees made searches slower, as later cuts inherit their bounds.
cdef double STUMP_SLACK_FRACTION = 0.05


cdef inline Py_ssize_t get_split_count(int depth) noexcept nogil:
    return (1 << depth) - 1


cdef Py_ssize_t find_middle_cut(
    const Problem* problem, const Node* node, int feature, Py_ssize_t low, Py_ssize_t high
) noexcept nogil:
    """Return an allowed cut near the middle of `low` and `high`, which are excluded; or 0."""
    cdef const int32_t* order = get_order(node, feature)
    cdef const int32_t* ranks = get_ranks(problem, feature)
    cdef CutRange allowed = find_node_cuts(problem, node, feature)
    low, high = max(low, allowed.first - 1), min(high, allowed.last + 1)
    if high - low < 2 or ranks[order[low]] == ranks[order[high - 1]]:
        return 0
    cdef Py_ssize_t middle = (low + high) // 2
    cdef Py_ssize_t below = find_run_end(order, ranks, middle, low - 1)
    cdef Py_ssize_t above = find_run_end(order, ranks, middle, high) + 1
    return below if above == high or (below > low and middle - below <= above - middle) else above


cdef int select_rows(
    Workspace* workspace, const Node* node, const Side* side, Node* child
) except -1 nogil:
    cdef const Problem* problem = &workspace.problem
    cdef const int32_t* order = get_order(node, side.feature)
    cdef Py_ssize_t i, start = side.outer_start, stop = side.outer_stop, count = 0
    cdef int feature
    child.depth, child.has_leaf_limits = node.depth - 1, node.has_leaf_limits
    # Dropping the limits is also a relaxation, and a faster one than many weightless rows.
    if stop - start > MAX_OUTER_RATIO * (side.stop - side.start):
        child.has_leaf_limits, start, stop = False, side.start, side.stop
    child.row_count = stop - start
    child.weightless_row_count = node.weightless_row_count + stop - start - side.stop + side.start
    cdef Row* rows = <Row*>get_buffer(workspace, child, ROWS, problem.row_count * sizeof(Row))
    cdef uint8_t* is_member = <uint8_t*>get_buffer(workspace, child, MEMBERSHIP, problem.row_count)
    cdef int32_t* selected = <int32_t*>get_buffer(
        workspace, child, ORDER, (child.row_count * problem.feature_count + 1) * sizeof(int32_t)
    )
    child.rows, child.order = rows, selected
    for i in range(node.row_count):
        is_member[order[i]] = start <= i < stop
    for i in range(start, stop):
        rows[order[i]] = node.rows[order[i]] if side.start <= i < side.stop else Row(0, 0)
    for feature in range(problem.feature_count):
        order = get_order(node, feature)
        for i in range(node.row_count):
            selected[count] = order[i]
            count += is_member[order[i]]
        record_work(workspace, node.row_count)
    return 0


cdef int solve_side(
    Workspace* workspace, const Node* node, const Side* side, double* data, Search* search
) except -1 nogil:
    """`data` is that of the cut's endpoint."""
    cdef Node child
    if node.depth == 2:
        return solve_stump(workspace, node, side, data, search)
    select_rows(workspace, node, side, &child)
    data += side.is_right * workspace.problem.feature_count
    return solve_node(workspace, &child, data, search)


cdef void create_sides(
    const Node* node, int feature, const Endpoint* low, const Endpoint* middle,
    const Endpoint* high, Side* sides,
) noexcept nogil:
    """The outer ranges reach to `low` and `high`."""
    cdef Py_ssize_t cut = middle.cut, count = node.row_count
    sides[0] = Side(feature, False, 0, cut, 0, high.cut, high.data)
    sides[1] = Side(feature, True, cut, count, low.cut, count, low.data)


cdef void accept_subtrees(
    const Problem* problem, const Node* node, const Side* left, const Search* children,
    Search* search,
) noexcept nogil:
    """Keep the split into `children` if it improves on the incumbent."""
    cdef Py_ssize_t size = get_split_count(node.depth - 1)
    cdef int32_t row = get_order(node, left.feature)[left.stop - 1]
    if children[0].cost + children[1].cost < search.cost - problem.tolerance:
        search.cost = children[0].cost + children[1].cost
        search.tree[0] = Split(left.feature, get_ranks(problem, left.feature)[row])
        memcpy(search.tree + 1, children[0].tree, 2 * size * sizeof(Split))


cdef int resolve_cut(
    Workspace* workspace, const Node* node, const Endpoint* middle, Side* sides, Search* children,
    Search* search,
) except -1 nogil:
    """Solve one cut without relaxation or slack."""
    cdef const Problem* problem = &workspace.problem
    cdef double[2] bounds = [middle.bounds[0], middle.bounds[1]]
    cdef double* data = middle.data
    cdef double required = min(search.cutoff, search.cost)
    cdef size_t size = 2 * problem.feature_count * sizeof(double)
    cdef int k
    if node.depth > 2:  # the bounds found here do not apply to other cuts
        data = <double*>get_buffer(workspace, node, BISECTION_DATA + MAX_BISECTIONS, size)
        memcpy(data, middle.data, size)
    create_sides(node, sides[0].feature, middle, middle, middle, sides)
    for k in range(2):
        children[k].cutoff, children[k].slack = required - bounds[1 - k], problem.tolerance
        solve_side(workspace, node, &sides[k], data, &children[k])
        bounds[k] = max(bounds[k], children[k].bound)
        if bounds[0] + bounds[1] >= required:
            break
    else:
        accept_subtrees(problem, node, sides, children, search)
    search.bound = min(search.bound, bounds[0] + bounds[1])
    return 0


cdef int evaluate_cut(
    Workspace* workspace, const Node* node, int feature, const Endpoint* low, const Endpoint* high,
    Endpoint* middle, Search* search,
) except -1 nogil:
    """Set the bounds and the data of `middle`, and try its cut as the root of `search.tree`."""
    cdef const Problem* problem = &workspace.problem
    cdef Py_ssize_t size = get_split_count(node.depth - 1), count = problem.feature_count
    cdef Split* trees = <Split*>get_buffer(workspace, node, TREES, 2 * size * sizeof(Split))
    cdef double limit = get_limit(search), slack = problem.tolerance
    cdef double[2] known = [low.bounds[0], high.bounds[1]]
    cdef Search[2] children
    cdef Side[2] sides
    cdef int k
    if node.depth == 2:
        interpolate_histogram(workspace, node, feature, low, high, middle)
        slack += STUMP_SLACK_FRACTION * max(limit, 0.0) * (high.cut - low.cut) / node.row_count
    else:
        memcpy(middle.data, low.data, count * sizeof(double))
        memcpy(middle.data + count, high.data + count, count * sizeof(double))
    # A side needs no outer range where it bounds no further cut.
    cdef const Endpoint* outer_low = middle
    cdef const Endpoint* outer_high = middle
    if node.has_leaf_limits and find_middle_cut(problem, node, feature, low.cut, middle.cut):
        outer_low = low
    if node.has_leaf_limits and find_middle_cut(problem, node, feature, middle.cut, high.cut):
        outer_high = high
    create_sides(node, feature, outer_low, middle, outer_high, sides)
    for k in range(2):
        children[k] = Search(limit - known[1 - k], slack, 0, 0, trees + k * size)
        solve_side(workspace, node, &sides[k], middle.data, &children[k])
        middle.bounds[k] = max(known[k], children[k].bound)
    if outer_low == outer_high:
        accept_subtrees(problem, node, sides, children, search)
    cdef double bound = middle.bounds[0] + middle.bounds[1]
    if bound < get_limit(search):
        return resolve_cut(workspace, node, middle, sides, children, search)
    search.bound = min(search.bound, bound)
    return 0


cdef int search_interval(
    Workspace* workspace, const Node* node, int feature, const Endpoint* low, const Endpoint* high,
    int nesting, Search* search,
) except -1 nogil:
    """Search the cuts between two endpoints."""
    cdef const Problem* problem = &workspace.problem
    cdef double bound = low.bounds[0] + high.bounds[1]
    cdef Endpoint middle
    middle.cut = find_middle_cut(problem, node, feature, low.cut, high.cut)
    if not middle.cut:
        return 0
    if bound >= get_limit(search) or workspace.is_timed_out:
        search.bound = min(search.bound, bound)
        return 0
    cdef Py_ssize_t size = 2 * problem.feature_count
    if node.depth == 2:
        size = workspace.binning.histogram_size
    middle.data = <double*>get_buffer(
        workspace, node, BISECTION_DATA + nesting, size * sizeof(double)
    )
    evaluate_cut(workspace, node, feature, low, high, &middle, search)
    if low.bounds[0] + middle.bounds[1] <= middle.bounds[0] + high.bounds[1]:
        search_interval(workspace, node, feature, low, &middle, nesting + 1, search)
        return search_interval(workspace, node, feature, &middle, high, nesting + 1, search)
    search_interval(workspace, node, feature, &middle, high, nesting + 1, search)
    return search_interval(workspace, node, feature, low, &middle, nesting + 1, search)


cdef int start_search(
    Workspace* workspace, const Node* node, Endpoint* ends, Search* search
) except -1 nogil:
    """Set the outermost endpoints, and the incumbent: up to depth 2 a stump, else a leaf."""
    cdef const Problem* problem = &workspace.problem
    cdef Py_ssize_t i, count = node.row_count
    cdef Side whole = Side(0, False, 0, count, 0, count, NULL)
    cdef size_t size = problem.channel_count * sizeof(Vec)
    cdef Vec* totals
    for i in range(2):
        ends[i].cut, ends[i].bounds[0], ends[i].bounds[1] = i * count, problem.alpha, problem.alpha
    if node.depth <= 2:
        prepare_histograms(workspace, node)
        ends[0].data = workspace.binning.empty_histogram
        ends[1].data = workspace.binning.total_histogram
        whole.outer_histogram = ends[1].data
        for i in range(1, get_split_count(node.depth)):
            search.tree[i].feature = -1
        return solve_stump(workspace, node, &whole, ends[1].data, search)
    size += 2 * problem.feature_count * sizeof(double)
    totals = <Vec*>memset(get_buffer(workspace, node, END_DATA, size), 0, size)
    ends[0].data = ends[1].data = <double*>(totals + problem.channel_count)
    cdef double* sums = <double*>totals
    for i in range(count):
        add_row(problem.criterion, problem.channel_count, sums, node.rows[node.order[i]])
    for i in range(problem.channel_count - 1, -1, -1):
        totals[i] = splat(sums[i])
    start_from_leaf(problem, totals, search)
    return 0


cdef int solve_node(
    Workspace* workspace, const Node* node, double* feature_bounds, Search* search
) except -1 nogil:
    """Find the best tree, and update the bounds on its cost for each feature at its root.

    `feature_bounds` come from a subset of the rows. At depth 2 they prune features; deeper, they
    only order them.
    """
    cdef Endpoint[2] ends
    cdef int i, feature, count = workspace.problem.feature_count
    start_search(workspace, node, ends, search)
    if node.depth == 1:
        return 0
    cdef double known, shallow_bound = search.bound, min_bound = search.bound
    cdef SortEntry* features = <SortEntry*>get_buffer(
        workspace, node, FEATURE_ORDER, 2 * count * sizeof(SortEntry)
    )
    for i in range(count):
        features[i] = SortEntry(encode_sort_key(feature_bounds[i]), i, 0)
    sort_entries(features, features + count, count)
    for i in range(count):
        feature = features[i].index
        known = feature_bounds[feature] if node.depth == 2 else 0
        if known < get_limit(search):
            # A cut of a superset may leave all these rows on one side, which is a shallower tree.
            search.bound = shallow_bound
            search_interval(workspace, node, feature, &ends[0], &ends[1], 0, search)
            known = feature_bounds[feature] = max(known, search.bound)
        min_bound = min(min_bound, known)
    search.bound = min(min_bound, search.cost)
    return 0
