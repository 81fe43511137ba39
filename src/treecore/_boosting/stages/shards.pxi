# Grow a tree whose rows are on other machines. `_sharded/boosting.py` drives both classes.
#
# Split i has the children 2i + 1 and 2i + 2. A node's merged sums are an int64 array: a pair for
# each bin, then the total, then the squares.

@cython.final
cdef class TreePlanner:
    """Runs `grow_nodes` on the merged sums that are known, and lists those that it lacks.

    A split whose sums are unknown gets leaves as children, so one pass can ask for many. Passes
    are repeated until one lacks nothing; its tree is that of a local fit.
    """

    cdef BoostGrower grower
    cdef object parameters
    cdef int output
    cdef uint64_t round_seed
    cdef dict indices  # by a node's seed
    cdef list unsummed_splits, requested
    cdef readonly list splits  # node, feature and the side of each bin
    cdef readonly dict sums, weights  # by node; the caller adds to them

    def __init__(self, BoostGrower grower not None, parameters, int output, uint64_t round_seed):
        """`grower` has placeholder rows, two for each leaf."""
        self.grower, self.parameters = grower, parameters
        self.output, self.round_seed = output, round_seed
        self.indices, self.splits, self.sums, self.weights = {}, [], {}, {}

    def plan_tree(self, Py_ssize_t row_count, double max_gradient, double max_hessian):
        """Return a tree, and the nodes whose sums it needs to be final."""
        cdef Booster* booster = &self.grower.booster
        cdef double* magnitudes = booster.shards.max_magnitudes + 2 * self.output
        booster.data.n_rows, magnitudes[0], magnitudes[1] = row_count, max_gradient, max_hessian
        booster.load_sums, booster.sums_source = load_merged_sums, <void*>self
        self.unsummed_splits, self.requested = [], []
        tree = self.grower.grow_tree(self.parameters, self.output, self.round_seed, True)
        if not self.requested:
            for split in self.unsummed_splits:
                self.add_split(split)
        return tree, self.requested

    cdef int add_split(self, tuple split) except -1:
        parent, left, right, feature, sides = split
        if left not in self.indices:
            self.splits.append((self.indices[parent], feature, sides))
            self.indices[left], self.indices[right] = 2 * len(self.splits) - 1, 2 * len(self.splits)
        return 0

    cdef tuple describe_current_split(self):
        cdef const Booster* booster = &self.grower.booster
        cdef const BoostNode* parent = booster.parent
        cdef int feature = booster.split.feature
        sides = (<char*>booster.split.sides)[:booster.data.columns[feature].n_bins + 1]
        left, right = (<BoostNode*>parent.node.left).seed, (<BoostNode*>parent.node.right).seed
        return parent.seed, left, right, feature, sides

    cdef object get_sums(self, const BoostNode* node):
        index = self.indices[node.seed]
        if index in self.sums:
            return self.sums[index]
        return self.get_sums(node.parent) - self.sums[index + 1 if index % 2 else index - 1]

    cdef int load_weight(self, BoostNode* node) except -1:
        """Give the node one placeholder row, with the weight of all its rows."""
        cdef Booster* booster = &self.grower.booster
        cdef int row = node - booster.nodes
        if booster.weights != NULL:
            node.ranges.starts[0], node.ranges.counts[0], booster.rows[row] = row, 1, row
            (<double*>booster.weights)[row] = self.weights.get(self.indices.get(node.seed), 1)
        return 0

    cdef int load_sums(self, bint is_split) except -1:
        cdef Booster* booster = &self.grower.booster
        cdef Py_ssize_t n_bins = booster.data.n_bins
        if booster.smaller.parent == NULL:
            self.indices[booster.smaller.seed] = 0
        self.load_weight(booster.smaller)
        if is_split:
            self.load_weight(<BoostNode*>booster.parent.node.left)
            self.load_weight(<BoostNode*>booster.parent.node.right)
            if booster.larger == NULL:
                self.unsummed_splits.append(self.describe_current_split())
                return 0
            self.add_split(self.describe_current_split())
            if self.indices[booster.smaller.seed] not in self.sums:
                self.requested.append(self.indices[booster.smaller.seed])
                booster.larger = NULL
                return 0
        cdef const int64_t[:, ::1] sums = self.get_sums(booster.smaller)
        memcpy(booster.shards.histogram, &sums[0, 0], n_bins * sizeof(Sums))
        booster.shards.total = Sums(sums[n_bins, 0], sums[n_bins, 1])
        booster.shards.squares = sums[n_bins + 1, 0]
        return 0


cdef inline uint64_t skip_draws(uint64_t seed, uint64_t count) noexcept nogil:
    """Return the seed whose `draw_bits` at index i are those of `seed` at `count + i`."""
    return seed + count * 0x9E3779B97F4A7C15ULL


cdef void load_merged_sums(void* planner, int is_split) noexcept with gil:
    (<TreePlanner>planner).load_sums(is_split)


@cython.final
cdef class ShardTree:
    """One tree's rows in one shard, after the `compute_derivatives` of its round."""

    cdef BoostGrower grower
    cdef int output
    cdef Scale scale
    cdef int32_t[::1] rows
    cdef list spans  # by node: the start and count of its sampled rows, and of its others
    cdef readonly tuple magnitudes  # the shard's own maximum gradient and hessian

    def __init__(self, BoostGrower grower not None, int output):
        cdef const double* magnitudes = grower.booster.shards.max_magnitudes + 2 * output
        self.grower, self.output, self.spans = grower, output, []
        self.magnitudes = magnitudes[0], magnitudes[1]
        self.rows = np.empty(grower.booster.stride, np.int32)

    cdef Booster* select_tree(self) noexcept:
        cdef Booster* booster = &self.grower.booster
        booster.output, booster.scale, booster.rows = self.output, self.scale, &self.rows[0]
        booster.derivatives = booster.all_derivatives + self.output * booster.stride
        return booster

    def start_tree(
        self, parameters, uint64_t round_seed, uint64_t first_row, Py_ssize_t row_count,
        double max_gradient, double max_hessian,
    ):
        """The last three arguments are of all shards."""
        self.scale = compute_scale(row_count, max_gradient, max_hessian, 0)
        cdef Booster* booster = self.select_tree()
        cdef RowRanges root
        booster.config = vars(parameters)
        booster.sample_seed = skip_draws(draw_bits(round_seed, 0), first_row)
        with nogil:
            quantize_shard(booster, booster.shards)
            root = draw_sample(booster, booster.shards)
        self.spans = [((root.starts[0], root.counts[0]), (root.starts[1], root.counts[1]))]

    def apply_splits(self, list splits):
        """Apply those that are new."""
        cdef Booster* booster = self.select_tree()
        cdef Py_ssize_t start, count, left_count
        cdef bytes sides
        for node, feature, sides in splits[len(self.spans) // 2 :]:
            booster.split.feature, left, right = feature, [], []
            memcpy(booster.split.sides, <char*>sides, len(sides))
            for start, count in self.spans[node]:
                with nogil:
                    if booster.data.columns[booster.split.feature].bins != NULL:
                        left_count = partition_rows(booster, start, count, True)
                    else:
                        left_count = partition_rows(booster, start, count, False)
                left.append((start, left_count))
                right.append((start + left_count, count - left_count))
            self.spans += [left, right]

    def add_sums(self, list nodes, int64_t[:, :, ::1] sums):
        cdef Booster* booster = self.select_tree()
        cdef Shard* shard = booster.shards
        cdef Py_ssize_t index, start, count, n_bins = booster.data.n_bins
        cdef Sums* out
        for index in range(len(nodes)):
            start, count = self.spans[nodes[index]][0]
            out = <Sums*>&sums[index, 0, 0]
            shard.total, shard.squares = out[n_bins], out[n_bins + 1].gradient
            with nogil:
                add_rows(booster, shard, booster.rows + start, count, out)
            out[n_bins], out[n_bins + 1].gradient = shard.total, shard.squares

    def get_sampled_rows(self, Py_ssize_t node):
        start, count = self.spans[node][0]
        return self.rows.base[start : start + count]

    def add_leaf_values(self, dict values):
        """Add to the raw predictions of each node's rows."""
        cdef Booster* booster = self.select_tree()
        cdef double* raw = booster.raw + self.output * booster.stride
        cdef Py_ssize_t i, start, count
        cdef double value
        for node, value in values.items():
            for start, count in self.spans[node]:
                with nogil:
                    for i in range(start, start + count):
                        raw[booster.rows[i]] += value
