# Interventional Shapley values: an unknown feature takes its value from a background row.
#
# As in path_dependent.pxi, a row is `on` a feature if it takes all of the path's edges on it. A
# hybrid of a row and a background row reaches a node if one of them is on each feature, and
# coalitions.pxi values it from the number of features that each is off.
#
# One traversal serves a block of rows and of background rows. Background rows that are off the
# same features form a `Group`, which lists the rows that still reach the node with it. So the cost
# of a shallow tree hardly depends on the size of the background, and a deep tree is entered only
# where some hybrid reaches. Groups keep their order, so no result depends on the block of rows.

ctypedef uint16_t RowIndex  # in a set: the block's rows, then its background rows

cdef enum:
    CANCELLATION_INTERVAL = 1 << 22  # in pairs of a row and a group, or in enumeration steps
    SPARSE_COST = 6  # of routing a listed row, relative to one of a whole set

cdef struct Group:
    const RowIndex* members
    const RowIndex* rows
    int32_t n_members, n_rows, n_off
    # A linked list of the features that the members are off: `feature`, then those of `earlier`.
    int32_t feature
    const Group* earlier

# A node on the current path, and the edge into it. The root stands in for "no previous edge".
cdef struct Level:
    Py_ssize_t node, feature, n_groups
    Py_ssize_t n_listed  # the summed lengths of the groups' lists
    Level* previous  # the last edge above on the same feature
    double* on  # a set; as `off_counts`, valid for the rows that the parent's groups list
    int32_t* off_counts  # per row: the features that it is off
    Group* groups
    RowIndex* indices  # the memory for the groups' lists

cdef struct Intervention:
    Level* path
    Level** last_edge  # per feature
    double* values  # a set per feature
    double* attributions  # per feature, output and row
    double* amounts  # per row of the current group, or per entry of `listed_rows`
    RowIndex* listed_rows
    double* losses  # per row, at the current leaf
    double* terms  # a set per term of the current leaf
    double* term_summaries  # per term: its mean, minimum and maximum in the current group
    int32_t* term_features
    Py_ssize_t n_rows, width, n_outputs, n_tree_outputs, n_terms, work
    LeafGame game


cdef Intervention _create_intervention(
    const ModelSize* size, Py_ssize_t n_rows, Py_ssize_t n_background, list owner
) except *:
    cdef Py_ssize_t i, width = n_rows + n_background, length = size.max_path_length
    cdef Intervention state
    state.n_rows, state.width, state.work = n_rows, width, 0
    state.n_outputs, state.n_tree_outputs = size.n_outputs, size.n_tree_outputs
    state.path = <Level*>allocate_zeros(owner, length * sizeof(Level))
    state.last_edge = <Level**>allocate_zeros(owner, size.n_features * sizeof(Level*))
    state.values = allocate_doubles(owner, size.n_features * width)
    state.attributions = allocate_doubles(owner, size.n_features * size.n_outputs * n_rows)
    state.amounts, state.losses = allocate_doubles(owner, width), allocate_doubles(owner, n_rows)
    state.listed_rows = <RowIndex*>allocate_zeros(owner, width * sizeof(RowIndex))
    state.terms = allocate_doubles(owner, size.max_terms * width)
    state.term_summaries = allocate_doubles(owner, 3 * size.max_terms)
    state.term_features = <int32_t*>allocate_zeros(owner, size.max_terms * sizeof(int32_t))
    state.game.inputs = <FreeInput*>allocate_zeros(owner, (size.max_terms + 1) * sizeof(FreeInput))
    state.game.weight_stride = size.max_path_features + size.max_terms + 3
    state.game.weights = create_weights(state.game.weight_stride, owner)
    cdef double* on = allocate_doubles(owner, length * width)
    cdef int32_t* off_counts = <int32_t*>allocate_zeros(owner, length * n_rows * sizeof(int32_t))
    cdef Group* groups = <Group*>allocate_zeros(owner, length * n_background * sizeof(Group))
    cdef Py_ssize_t n_indices = (n_rows + 3) * n_background
    cdef RowIndex* indices = <RowIndex*>allocate_zeros(owner, length * n_indices * sizeof(RowIndex))
    for i in range(length):
        state.path[i].on, state.path[i].off_counts = on + i * width, off_counts + i * n_rows
        state.path[i].groups = groups + i * n_background
        state.path[i].indices = indices + i * n_indices
    for i in range(width):
        on[i], indices[i] = 1, i
    for i in range(size.n_features):
        state.last_edge[i] = state.path
    groups[0] = Group(indices + n_rows, indices, n_background, n_rows, 0, 0, NULL)
    state.path.n_groups, state.path.n_listed = 1, width
    return state


cdef inline int32_t _select_rows(
    const RowIndex* rows, int32_t count, const double* on, bint is_on, RowIndex* out
) noexcept nogil:
    cdef Py_ssize_t i, n = 0
    for i in range(count):
        out[n] = rows[i]
        n += (on[rows[i]] > 0) == is_on
    return n


cdef void _split_groups(Level* level) noexcept nogil:
    """Derive a node's groups from its parent's, and drop those that no row reaches it with."""
    cdef const Level* parent = level - 1
    cdef const Group* source
    cdef Group* out = level.groups
    cdef RowIndex* indices = level.indices
    cdef Group group
    cdef int32_t n_staying
    cdef Py_ssize_t g, n_listed = 0
    for g in range(parent.n_groups):
        source = parent.groups + g
        group = source[0]
        if level.previous.on[group.members[0]] > 0:
            n_staying = _select_rows(group.members, group.n_members, level.on, True, indices)
            if n_staying:
                out[0] = group
                out.members, out.n_members = indices, n_staying
                out, indices = out + 1, indices + n_staying
                n_listed += n_staying + group.n_rows
                if n_staying == group.n_members:
                    continue
                group.n_members = _select_rows(
                    source.members, source.n_members, level.on, False, indices
                )
                group.members, indices = indices, indices + group.n_members
            group.n_off, group.feature, group.earlier = group.n_off + 1, level.feature, source
        group.n_rows = _select_rows(source.rows, source.n_rows, level.on, True, indices)
        if group.n_rows:
            group.rows, indices = indices, indices + group.n_rows
            out[0] = group
            out, n_listed = out + 1, n_listed + group.n_members + group.n_rows
    level.n_groups, level.n_listed = out - level.groups, n_listed


cdef inline bint _is_sparse(const Intervention* state, const Level* level) noexcept nogil:
    return level.n_listed * SPARSE_COST < state.width


cdef inline void _route_listed_rows(
    Level* level, const PackedNode* split, const double* values, bint is_right
) noexcept nogil:
    cdef const Level* parent = level - 1
    cdef const double* was_on = level.previous.on
    cdef const PackedNode* child = split + 1 + is_right * split.skip
    cdef const Group* group
    cdef Py_ssize_t g, i, row
    for g in range(parent.n_groups):
        group = parent.groups + g
        for i in range(group.n_members):
            row = group.members[i]
            level.on[row] = was_on[row] * (get_next_node(split, values[row]) == child)
        for i in range(group.n_rows):
            row = group.rows[i]
            level.on[row] = was_on[row] * (get_next_node(split, values[row]) == child)
            level.off_counts[row] = parent.off_counts[row] + <int32_t>(was_on[row] - level.on[row])


cdef void _enter_node(
    Intervention* state, const WeightedTree* tree, Level* level, Py_ssize_t node
) noexcept nogil:
    cdef const Level* parent = level - 1
    cdef const PackedNode* split = tree.nodes + parent.node
    cdef Py_ssize_t i, feature = split.feature & FEATURE_MASK, width = state.width
    cdef const double* was_on = state.last_edge[feature].on
    cdef double* on = level.on
    level.node, level.feature, level.previous = node, feature, state.last_edge[feature]
    state.last_edge[feature] = level
    if _is_sparse(state, parent):
        _route_listed_rows(level, split, state.values + feature * width, node > parent.node + 1)
    else:
        if node == parent.node + 1:
            _route_rows(split, state.values + feature * width, was_on, on, width)
        else:  # `on` is still the left sibling's
            for i in range(width):
                on[i] = was_on[i] - on[i]
        for i in range(state.n_rows):
            level.off_counts[i] = parent.off_counts[i] + <int32_t>(was_on[i] - on[i])
    _split_groups(level)


cdef inline double* _get_attributions(
    Intervention* state, Py_ssize_t feature, Py_ssize_t output
) noexcept nogil:
    return state.attributions + (feature * state.n_outputs + output) * state.n_rows


cdef inline void _attribute_gains(
    Intervention* state, const Group* group, Py_ssize_t output
) noexcept nogil:
    """Give `state.amounts` to each feature that the group is off."""
    cdef const Group* link = group
    cdef double* attributions
    cdef Py_ssize_t i
    while link.n_off:
        attributions = _get_attributions(state, link.feature, output)
        for i in range(group.n_rows):
            attributions[group.rows[i]] += state.amounts[i]
        link = link.earlier


cdef void _attribute_losses(
    Intervention* state, const Level* level, Py_ssize_t output
) noexcept nogil:
    """Take `state.losses` from each feature that a row is off, and reset them."""
    cdef bint is_sparse = _is_sparse(state, level)
    cdef double* attributions
    cdef Py_ssize_t g, i, row, count = 0
    for g in range(level.n_groups if is_sparse else 0):  # list each row that has a loss once
        for i in range(level.groups[g].n_rows):
            row = state.listed_rows[count] = level.groups[g].rows[i]
            state.amounts[count], state.losses[row] = state.losses[row], 0
            count += state.amounts[count] != 0
    while level > state.path and (count or not is_sparse):
        if state.last_edge[level.feature] == level:
            attributions = _get_attributions(state, level.feature, output)
            for i in range(count):
                row = state.listed_rows[i]
                attributions[row] -= (1 - level.on[row]) * state.amounts[i]
            for i in range(0 if is_sparse else state.n_rows):
                attributions[i] -= (1 - level.on[i]) * state.losses[i]
        level -= 1
    if not is_sparse:
        memset(state.losses, 0, state.n_rows * sizeof(double))


cdef void _attribute_constant(
    Intervention* state, const Level* level, double value, Py_ssize_t output
) noexcept nogil:
    cdef const Group* group
    cdef Shares shares
    cdef double total
    cdef Py_ssize_t g, i
    for g in range(level.n_groups):
        group = level.groups + g
        total = value * group.n_members
        for i in range(group.n_rows):
            shares = _get_shares(&state.game, group.n_off, level.off_counts[group.rows[i]])
            state.amounts[i] = total * shares.gain
            state.losses[group.rows[i]] += total * shares.loss
        _attribute_gains(state, group, output)
        state.work += group.n_rows
    _attribute_losses(state, level, output)


cdef int _check_cancellation(Intervention* state) except -1 nogil:
    if state.work > CANCELLATION_INTERVAL:
        state.work = 0
        with gil:
            check_cancellation()
    return 0


cdef void _summarize_terms(Intervention* state, const Group* group) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double term, total, lowest, highest
    for j in range(state.n_terms):
        total, lowest, highest = 0, INFINITY, -INFINITY
        for i in range(group.n_members):
            term = state.terms[j * state.width + group.members[i]]
            total, lowest, highest = total + term, min(lowest, term), max(highest, term)
        state.term_summaries[3 * j] = total / group.n_members
        state.term_summaries[3 * j + 1], state.term_summaries[3 * j + 2] = lowest, highest


cdef inline bint _may_be_clipped(
    Intervention* state, const Group* group, Py_ssize_t row, double value
) noexcept nogil:
    """Whether the leaf may clip its output for a hybrid of `row` and a member of the group."""
    cdef double term, low, high, lowest = value, highest = value
    cdef const double* on
    cdef Py_ssize_t j
    for j in range(state.n_terms):
        on, term = state.last_edge[state.term_features[j]].on, state.terms[j * state.width + row]
        low, high = state.term_summaries[3 * j + 1], state.term_summaries[3 * j + 2]
        if not on[group.members[0]]:
            low = high = term
        elif on[row]:
            low, high = min(low, term), max(high, term)
        lowest, highest = lowest + low, highest + high
    return lowest < state.game.low or highest > state.game.high


cdef inline Py_ssize_t _list_free_inputs(
    Intervention* state,
    Py_ssize_t row,
    Py_ssize_t member,
    const double* member_terms,
    Py_ssize_t stride,
    double* output,
) noexcept nogil:
    """Fill `game.inputs`, and add to `output` the terms of the smallest coalition."""
    cdef FreeInput* inputs = state.game.inputs
    cdef Py_ssize_t j, count = 0
    cdef const double* on
    cdef double term
    for j in range(state.n_terms):
        on, term = state.last_edge[state.term_features[j]].on, state.terms[j * state.width + row]
        output[0] += member_terms[j * stride] if on[member] else term
        inputs[count].feature = state.term_features[j]
        inputs[count].change = term - member_terms[j * stride]
        count += on[row] * on[member] * inputs[count].change != 0
    return count


cdef int _attribute_hybrids(
    Intervention* state,
    const Level* level,
    const Group* group,
    Py_ssize_t index,
    double value,
    Py_ssize_t output,
) except -1 nogil:
    """Attribute a linear leaf's outputs for the group and its row at `index`."""
    cdef LeafGame* game = &state.game
    cdef Py_ssize_t i, j, member, count, row = group.rows[index], n_out = level.off_counts[row]
    cdef Shares shares, linear
    cdef double base = value, change = 0
    if not _may_be_clipped(state, group, row, value):  # the members' mean stands for them all
        count = _list_free_inputs(state, row, group.members[0], state.term_summaries, 3, &base)
        shares = _get_shares(game, group.n_off, n_out)
        linear = _get_shares(game, group.n_off + 1, n_out)
        for j in range(count):
            change += game.inputs[j].change
            _get_attributions(state, game.inputs[j].feature, output)[row] += (
                group.n_members * linear.gain * game.inputs[j].change
            )
        state.amounts[index] = group.n_members * (base * shares.gain + change * linear.gain)
        state.losses[row] += group.n_members * (base * shares.loss + change * linear.loss)
        return 0
    state.amounts[index] = 0
    for i in range(group.n_members):
        base, member = value, group.members[i]
        count = _list_free_inputs(state, row, member, state.terms + member, state.width, &base)
        _solve_clipped_game(game, count, base, group.n_off, n_out, &shares)
        for j in range(count):
            _get_attributions(state, game.inputs[j].feature, output)[row] += game.inputs[j].share
        state.amounts[index] += shares.gain
        state.losses[row] += shares.loss
        state.work += game.step_count
        _check_cancellation(state)
    return 0


cdef int _attribute_leaf(
    Intervention* state, const WeightedTree* tree, const Level* level
) except -1 nogil:
    cdef const double* outputs = tree.outputs + level.node * tree.output_stride
    cdef const double* output_range = tree.equations.output_range
    cdef const Group* group
    cdef Py_ssize_t g, i
    if output_range == NULL:
        for i in range(state.n_tree_outputs):
            if outputs[i] != 0:
                _attribute_constant(state, level, outputs[i], tree.first_output + i)
        return _check_cancellation(state)
    state.game.low, state.game.high = output_range[2 * level.node], output_range[2 * level.node + 1]
    state.n_terms = _compute_terms(
        &tree.equations, level.node, state.values, state.width, state.terms, state.term_features
    )
    for g in range(level.n_groups):
        group = level.groups + g
        _summarize_terms(state, group)
        for i in range(group.n_rows):
            _attribute_hybrids(state, level, group, i, outputs[0], tree.first_output)
        _attribute_gains(state, group, tree.first_output)
        state.work += group.n_rows
    _attribute_losses(state, level, tree.first_output)
    return _check_cancellation(state)


cdef int _intervene_in_tree(Intervention* state, const WeightedTree* tree) except -1 nogil:
    cdef Level* level = state.path
    cdef Py_ssize_t node
    while True:
        if level.n_groups and tree.nodes[level.node].skip >= 0:
            node = level.node + 1
            level += 1
        else:
            if level.n_groups:
                _attribute_leaf(state, tree, level)
            while level > state.path:  # ascend to the nearest left child
                state.last_edge[level.feature] = level.previous
                if level.node == (level - 1).node + 1:
                    break
                level -= 1
            else:
                return 0
            node = level.node + tree.nodes[(level - 1).node].skip
        _enter_node(state, tree, level, node)
