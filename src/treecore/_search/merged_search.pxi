# Search a node whose rows are on other machines, from their merged sums. `_sharded` supplies those.
#
# A *range* is a run of a feature's values: a bin, a part of one, or a single value. Its sums are
# COUNT, WEIGHT, then each class's weight, or each output's weighted target and then its square.
# A scan lists the edges between ranges that tie for the best gain, and the *open* ranges, whose
# bound shows that they may contain a better one. Both are rows of doubles, with these fields.

cdef enum:
    RECORD_GAIN  # the bound, for an open range
    RECORD_ORDER
    RECORD_FEATURE
    RECORD_BIN
    RECORD_NEXT_BIN
    RECORD_LOW  # an edge lies between these two values
    RECORD_HIGH
    RECORD_MISSING_SIDE
    RECORD_ROW_COUNT  # left of an edge, or inside a range
    RECORD_SUMS  # of the values before a range

cdef struct RangeVectors:
    Vec* before
    Vec* sums
    Vec* start  # `before`, and the missing values if they go left
    Vec* left
    Vec* right
    Vec* squares
    Vec* positive
    Vec* negative

# Adjacent ranges of one feature, which together make up `parent`.
cdef struct RangeList:
    const double* parent
    const double* sums
    const double* extremes
    int32_t* indices  # of those with rows
    Py_ssize_t count
    bint is_whole_feature


def find_midpoint(double low, double high):
    return compute_midpoint(low, high)


@cython.final
cdef class MergedSearch:
    """The search of one node. Call `load_classes` or `load_targets`, `start_search`, then scans."""

    cdef SearchConfig config
    cdef NodeStatistics node
    cdef Workspace workspace
    cdef SplitSelector selector
    cdef RangeVectors vectors
    cdef const int8_t[::1] monotonic_signs
    cdef int32_t* sources  # by entry of the node's vector of sums, its index in a merged one
    cdef double* missing_sums  # by feature
    cdef Py_ssize_t merged_width, record_size
    cdef bytearray edges, open_ranges

    def __cinit__(self, parameters, int feature_count, int output_count, int class_count, seed):
        cdef SearchConfig* config = &self.config
        cdef int k
        config.n_outputs, config.n_classes = output_count, max(class_count, 1)
        config.n_values, config.n_features = output_count * config.n_classes, feature_count
        config.min_leaf_rows = min(parameters.min_samples_leaf, 2**31 - 1)
        config.has_random_splits = parameters.random_splits
        self.monotonic_signs = parameters.monotonic
        start_workspace(&self.workspace, config)
        start_statistics(&self.node, config, get_criterion(parameters.criterion), &self.workspace)
        config.weights = self.workspace.zeros  # never read: all sums are of scaled weights
        self.node.seed, self.node.is_per_class, self.node.needs_counts = seed, class_count > 0, True
        self.merged_width = STATISTICS + output_count * (class_count or 2)
        self.sources = <int32_t*>get_buffer(&self.workspace, ROW_ARRAYS, 4 * self.merged_width)
        for k in range(self.merged_width):
            self.sources[k] = k
        self.edges, self.open_ranges = bytearray(), bytearray()

    def __dealloc__(self):
        release_workspace(&self.workspace)

    def load_classes(self, double weight, const double[::1] class_weights):
        """Return the probabilities and the impurity, from scaled weights by output and class."""
        cdef NodeStatistics* node = &self.node
        cdef int output, k, count = 0
        values = np.empty(self.config.n_values)
        cdef double[::1] out = values
        memcpy(node.class_weights, &class_weights[0], 8 * self.config.n_values)
        node.totals[WEIGHT], node.cost, node.max_abs_residual = weight, 0, 1
        for output in range(self.config.n_outputs):
            count = add_output_classes(node, output, count, &out[0])
        for k in range(self.config.n_values):
            if class_weights[k] > 0:
                self.sources[STATISTICS + node.class_statistic_indices[k]] = STATISTICS + k
        set_statistic_count(node, count)
        node.is_scalar_quadratic = False
        cdef double scale = node.criterion.class_impurity_scale
        return values, node.cost / (weight * self.config.n_outputs) * scale

    def load_targets(self, double cost, const double[::1] lows, const double[::1] highs):
        """Take a regression node's cost and each output's range, in scaled units."""
        cdef int output
        self.node.cost = cost
        set_statistic_count(&self.node, self.config.n_outputs)
        for output in range(self.config.n_outputs):
            self.node.ranges[output].low = lows[output]
            self.node.ranges[output].high = highs[output]

    def start_search(
        self, const double[:, ::1] bins, double min_row_weight, double min_leaf_weight,
        double lower_bound, double upper_bound,
    ):
        """`bins` are those of any feature. Weights and monotonic bounds are scaled."""
        cdef NodeStatistics* node = &self.node
        cdef Py_ssize_t i, k, size
        cdef double total
        for k in range(node.width):
            total = 0
            for i in range(bins.shape[0]):
                total += bins[i, self.sources[k]]
            node.totals[k] = total
        node.n_rows, node.min_row_weight = <Py_ssize_t>node.totals[COUNT], min_row_weight
        node.weight_scale, self.config.min_leaf_weight = 1, min_leaf_weight
        node.rounding_constant = compute_rounding_constant(1)
        round_min_row_weight(node)
        set_search_limits(node, 1)
        node.monotonic_sign, node.lower_bound, node.upper_bound = 1, lower_bound, upper_bound
        if node.is_per_class:
            node.monotonic_index = 1
        else:
            node.max_abs_residual = max(
                node.ranges.high - node.means[0], node.means[0] - node.ranges.low
            ) + 2 * get_step(node.rounding_constant) / node.min_row_weight
        self.selector.max_gain, self.selector.tolerance = -1, node.tolerance
        self.selector.best.feature_order = self.config.n_features
        self.record_size = RECORD_SUMS + node.width
        size = 8 * node.width * self.config.n_features
        self.missing_sums = <double*>get_buffer(&self.workspace, LOW_PARTS, size)
        size = 8 * node.width * sizeof(Vec)
        cdef Vec* memory = <Vec*>memset(get_buffer(&self.workspace, HISTOGRAMS, size), 0, size)
        for k in range(8):
            (<Vec**>&self.vectors)[k] = memory + k * node.width

    def draw_feature_order(self):
        """Return all features, in the order in which the node draws them."""
        cdef int j, count = self.config.n_features
        arrays = np.empty((3, count), np.int32)
        cdef int32_t[:, ::1] view = arrays
        for j in range(count):
            view[0, j] = view[1, j] = view[2, j] = j
        self.config.features = &view[0, 0]
        draw_features(
            &self.config, draw_bits(self.node.seed, FEATURE_STREAM), 0, count, &view[1, 0],
            &view[2, 0],
        )
        return arrays[1].tolist()

    def draw_threshold(self, int feature, double low, double high):
        return draw_threshold(self.node.seed, feature, low, high)

    def scan_features(
        self, dict orders, starts, const double[:, ::1] sums, offsets, const double[:, ::1] extremes
    ):
        """Scan the bins of the numeric features that `orders` maps to their order.

        A feature's `sums` begin at its entry of `starts`. The least and greatest value of each
        bin are in `extremes`, between its `offsets`. The last bin is for NaN.
        """
        cdef double* parent = get_doubles(&self.workspace, RAW_VALUES, self.record_size)
        cdef Py_ssize_t k, feature, start, offset, bin_count, width = self.node.width
        memset(parent, 0, 8 * self.record_size)
        for feature, order in orders.items():
            start, offset = starts[feature], offsets[feature]
            bin_count = offsets[feature + 1] - offset - 1
            parent[<int>RECORD_ORDER], parent[<int>RECORD_FEATURE] = order, feature
            for k in range(width):
                self.missing_sums[feature * width + k] = sums[start + bin_count, self.sources[k]]
            self.scan_ranges(
                RangeList(parent, &sums[start, 0], &extremes[offset, 0], NULL, bin_count, True)
            )

    def scan_parts(
        self, const double[:, ::1] parents, const Py_ssize_t[::1] starts,
        const double[:, ::1] sums, const double[:, ::1] extremes,
    ):
        """Scan the parts of open ranges. Those of range i are `starts[i]` to `starts[i + 1]`."""
        cdef Py_ssize_t i
        for i in range(parents.shape[0]):
            if starts[i + 1] > starts[i]:
                self.scan_ranges(RangeList(
                    &parents[i, 0], &sums[starts[i], 0], &extremes[starts[i], 0], NULL,
                    starts[i + 1] - starts[i], False,
                ))

    cdef int scan_ranges(self, RangeList ranges) except -1:
        cdef Py_ssize_t i, count = 0, size = self.record_size
        cdef int side, feature = <int>ranges.parent[<int>RECORD_FEATURE]
        cdef const double* missing = self.missing_sums + feature * self.node.width
        cdef double* edges = get_doubles(&self.workspace, CANDIDATE_GAINS, 3 * ranges.count * size)
        cdef double* open_ranges = edges + 2 * ranges.count * size
        cdef double* edges_end = edges
        cdef double* open_end = open_ranges
        cdef Vec[2] gains
        cdef Vec bound, signs = splat(0)
        if self.monotonic_signs is not None:
            signs = splat(self.monotonic_signs[feature])
        ranges.indices = <int32_t*>get_buffer(&self.workspace, SORT_BUFFER, 4 * ranges.count)
        for i in range(ranges.count):
            ranges.indices[count] = i
            count += ranges.sums[i * self.merged_width + COUNT] > 0
        ranges.count = count
        memcpy(self.workspace.sums, ranges.parent + <int>RECORD_SUMS, 8 * self.node.width)
        for i in range((count + LANES - 1) // LANES):
            self.load_ranges(&ranges, i * LANES)
            gains[1] = bound = splat(-1)
            for side in range(1 + (missing[COUNT] > 0)):
                self.score_ranges(
                    missing if side == LEFT else self.workspace.zeros,
                    &signs if get_first_lane(signs) else NULL, &gains[side], &bound,
                )
            if reduce_max(vmax(vmax(gains[0], gains[1]), bound)) >= self.get_min_gain():
                self.list_records(&ranges, i * LANES, gains, &bound, &edges_end, &open_end)
        self.edges += (<char*>edges)[:8 * (edges_end - edges)]
        self.open_ranges += (<char*>open_ranges)[:8 * (open_end - open_ranges)]
        return 0

    cdef inline double get_min_gain(self) noexcept:
        return get_tie_threshold(&self.selector, -1)

    cdef inline void load_ranges(self, const RangeList* ranges, Py_ssize_t first) noexcept:
        """Put a range in each lane; spare lanes repeat the last. `workspace.sums` is the total."""
        cdef const NodeStatistics* node = &self.node
        cdef double* before = self.workspace.sums
        cdef Py_ssize_t width = self.merged_width
        cdef const double* lanes[LANES]
        cdef double[LANES] befores, values
        cdef double total
        cdef int lane, k
        # Vectors are built in registers: a load of lanes that were stored one by one would stall.
        for lane in range(LANES):
            lanes[lane] = ranges.sums + ranges.indices[min(first + lane, ranges.count - 1)] * width
        for k in range(node.width):
            total = before[k]
            for lane in range(LANES):
                befores[lane], values[lane] = total, lanes[lane][self.sources[k]]
                total += values[lane]
            self.vectors.before[k], self.vectors.sums[k] = make_vector(befores), make_vector(values)
            before[k] = total
        for k in range(0 if node.is_per_class else node.n_statistics):
            for lane in range(LANES):
                values[lane] = lanes[lane][node.width + k]
            self.vectors.squares[k] = make_vector(values)
            self.bound_residual_sums(k)

    cdef inline void bound_residual_sums(self, int k) noexcept:
        """Bound them by Cauchy-Schwarz. Unlike sums by sign, squares subtract under any mean."""
        cdef const RangeVectors* vectors = &self.vectors
        cdef const TargetRange* targets = &self.node.ranges[k]
        cdef double mean = self.node.means[k]
        cdef Vec weight = vectors.sums[WEIGHT], total = vectors.sums[STATISTICS + k]
        cdef Vec rounding = vectors.sums[COUNT] * (8 * get_step(self.node.rounding_constant))
        cdef Vec residual = total - weight * mean
        cdef Vec magnitude = (vectors.squares[k] + rounding - (total + residual) * mean) * weight
        cdef double[LANES] roots
        cdef int lane
        for lane in range(LANES):
            roots[lane] = sqrt(max(get_lane(&magnitude, lane), 0.0))
        magnitude = make_vector(roots)
        # The limits of the targets are tighter where most rows are at one of them.
        cdef Vec limit = vmin(weight * (mean - targets.low), weight * targets.high - total)
        vectors.negative[k] = vmin((magnitude - residual) * 0.5, limit + rounding)
        vectors.positive[k] = vectors.negative[k] + residual

    cdef inline void score_ranges(
        self, const double* missing_left, const Vec* signs, Vec* gain, Vec* max_bound
    ) noexcept:
        cdef const NodeStatistics* node = &self.node
        cdef const RangeVectors* vectors = &self.vectors
        cdef Vec bound
        cdef int k
        for k in range(node.width):
            vectors.start[k] = vectors.before[k] + missing_left[k]
            vectors.left[k] = vectors.start[k] + vectors.sums[k]
            vectors.right[k] = node.totals[k] - vectors.left[k]
        cdef BinContext bin = BinContext(
            vectors.start, vectors.sums, vectors.right, vectors.positive, vectors.negative, signs,
            get_min_side_weight(node, vectors.start), get_min_side_weight(node, vectors.right),
            self.get_min_gain(),
        )
        if node.is_scalar_quadratic:
            gain[0] = compute_scalar_gain(node, vectors.left, vectors.right)
            bound = compute_scalar_bound(node, &bin)
        elif node.criterion.is_quadratic:
            gain[0] = compute_quadratic_gain(node, vectors.left, vectors.right)
            bound = compute_quadratic_bound(node, &bin)
        elif node.criterion.is_logarithmic:
            gain[0] = compute_divergence_gain(node, vectors.left, vectors.right)
            bound = compute_divergence_bound(node, &bin)
        else:
            gain[0] = compute_zero_one_gain(node, vectors.left, vectors.right)
            bound = compute_zero_one_bound(node, &bin)
        gain[0] = apply_constraints(node, vectors.left, vectors.right, signs, gain[0], False)
        max_bound[0] = vmax(constrain_bound(node, &bin, bound), max_bound[0])

    cdef void list_records(
        self, const RangeList* ranges, Py_ssize_t first, const Vec* gains, const Vec* bounds,
        double** edges_end, double** open_end,
    ) noexcept:
        cdef int lane, side, k, feature = <int>ranges.parent[<int>RECORD_FEATURE]
        cdef double missing_count = self.missing_sums[feature * self.node.width + COUNT]
        cdef const double* extremes
        cdef double* record
        cdef Py_ssize_t index, following
        for lane in range(min(ranges.count - first, <Py_ssize_t>LANES)):
            index = ranges.indices[first + lane]
            following = ranges.indices[first + lane + 1] if first + lane + 1 < ranges.count else -1
            extremes = ranges.extremes + 2 * index
            # The last edge of a range's parts is its own, which has been scored.
            for side in range(2 if following >= 0 or ranges.is_whole_feature else 0):
                if not get_lane(&gains[side], lane) >= self.get_min_gain():
                    continue
                record = self.add_record(ranges, index, get_lane(&gains[side], lane), edges_end)
                self.selector.max_gain = max(self.selector.max_gain, record[<int>RECORD_GAIN])
                if ranges.is_whole_feature:
                    record[<int>RECORD_NEXT_BIN] = following
                record[<int>RECORD_LOW] = extremes[1]
                record[<int>RECORD_HIGH] = (
                    ranges.extremes[2 * following] if following >= 0 else INFINITY
                )
                record[<int>RECORD_MISSING_SIDE] = side if missing_count else <int>UNDECIDED
                record[<int>RECORD_ROW_COUNT] = side * missing_count + (
                    get_lane(self.vectors.before, lane) + get_lane(self.vectors.sums, lane)
                )
            if extremes[0] < extremes[1] and get_lane(bounds, lane) >= self.get_min_gain():
                record = self.add_record(ranges, index, get_lane(bounds, lane), open_end)
                record[<int>RECORD_LOW], record[<int>RECORD_HIGH] = extremes[0], extremes[1]
                record[<int>RECORD_ROW_COUNT] = get_lane(&self.vectors.sums[COUNT], lane)
                for k in range(self.node.width):
                    record[RECORD_SUMS + k] = get_lane(&self.vectors.before[k], lane)

    cdef inline double* add_record(
        self, const RangeList* ranges, Py_ssize_t index, double gain, double** end
    ) noexcept:
        cdef double* record = <double*>memcpy(end[0], ranges.parent, 8 * self.record_size)
        end[0] += self.record_size
        record[<int>RECORD_GAIN] = gain
        if ranges.is_whole_feature:
            record[<int>RECORD_BIN] = record[<int>RECORD_NEXT_BIN] = index
        return record

    def search_categories(
        self, int order, int index, const double[:, ::1] sums, double between, double chance
    ):
        """Submit a feature's best subset. Return its entries as in `Node`, or None.

        The gain is corrected by the two sums of squares, unless `chance` is negative.
        """
        cdef QuantizedColumn column
        cdef Feature feature = Feature(order, index, &column, NULL, 0)
        cdef SubsetSearch search
        cdef SplitInfo split
        cdef int category, k
        cdef double factor = compute_correction_factor(between, chance) if chance >= 0 else 1
        memset(&search, 0, sizeof(search))
        search.node, search.workspace = &self.node, &self.workspace
        search.chance_factor = factor
        column.n_categories = sums.shape[0] - 1
        reserve_categories(&search, sums.shape[0] + 1)
        for category in range(sums.shape[0]):
            search.categories[search.count] = category
            for k in range(self.node.width):
                get_category_sums(&search, search.count)[k] = sums[category, self.sources[k]]
            search.count += sums[category, COUNT] > 0
        if not (factor and find_competitive_subset(&search, &feature, &self.selector)):
            return None
        store_best_subset(&search, &feature, &split)
        record = np.zeros(self.record_size)
        cdef double[::1] view = record
        view[<int>RECORD_GAIN] = search.best_gain * factor
        view[<int>RECORD_ORDER], view[<int>RECORD_FEATURE] = order, index
        view[<int>RECORD_MISSING_SIDE] = <int>split.missing_side
        for k in range(search.count):
            view[<int>RECORD_ROW_COUNT] += (
                (split.categories[1 + k] & 1) * get_category_sums(&search, k)[COUNT]
            )
        self.selector.max_gain = max(self.selector.max_gain, view[<int>RECORD_GAIN])
        self.edges += record.data
        return np.frombuffer((<char*>(split.categories + 1))[:4 * split.categories[0]], np.int32)

    cdef const double* find_best_edge(self) noexcept:
        cdef const double* record = <const double*><char*>self.edges
        cdef const double* best = NULL
        for _ in range(len(self.edges) // (8 * self.record_size)):
            if record[<int>RECORD_GAIN] >= self.get_min_gain() and precedes_edge(record, best):
                best = record
            record += self.record_size
        return best

    def get_best_edge(self):
        """Return the winning record, or None. Its gain is a fraction of the node's cost."""
        cdef const double* best = self.find_best_edge()
        cdef int k
        if best == NULL:
            return None
        cdef bint has_gain = self.selector.max_gain > self.node.tolerance
        gain = best[<int>RECORD_GAIN] * self.node.gain_scale if has_gain else 0.0
        return [gain, *[best[k] for k in range(1, <int>RECORD_SUMS)]]

    def pop_open_ranges(self, Py_ssize_t max_count):
        """Remove and return up to `max_count` of the ranges that could change the winner."""
        cdef const double* best = self.find_best_edge()
        cdef double* start = <double*><char*>self.open_ranges
        cdef double* record
        cdef Py_ssize_t i, count = 0, size = 8 * self.record_size
        for i in range(len(self.open_ranges) // size):
            record = start + i * self.record_size
            if record[<int>RECORD_GAIN] > self.selector.max_gain or (
                record[<int>RECORD_GAIN] >= self.get_min_gain() and precedes_edge(record, best)
            ):
                memmove(start + count * self.record_size, record, size)
                count += 1
        i = max(0, count - max_count)
        records = np.frombuffer(self.open_ranges[i * size : count * size])
        del self.open_ranges[i * size :]
        return records.reshape(-1, self.record_size)


cdef inline bint precedes_edge(const double* record, const double* edge) noexcept nogil:
    """The order of the tie rule. `edge` may be NULL."""
    if edge == NULL:
        return True
    if record[<int>RECORD_ORDER] != edge[<int>RECORD_ORDER]:
        return record[<int>RECORD_ORDER] < edge[<int>RECORD_ORDER]
    if record[<int>RECORD_LOW] != edge[<int>RECORD_LOW]:
        return record[<int>RECORD_LOW] < edge[<int>RECORD_LOW]
    return record[<int>RECORD_MISSING_SIDE] == <int>LEFT
