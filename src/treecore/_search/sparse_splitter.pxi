# The search of a sparse matrix. It finds the split that ExactSplitter finds in the dense one, in
# time that follows the node's rows and entries, never the number of columns.

from libc.string cimport memmove

from treecore._common.matrix cimport SparseColumn, SparseEntry, SparseIndex, find_entry

include "sparse_subsets.pxi"
include "sparse_entries.pxi"
include "sparse_bounds.pxi"
include "sparse_scan.pxi"

cdef enum:
    DRAW_COST = 3  # in the units of ROW_COST


cdef inline Py_ssize_t find_column_end(
    const SparseEntry* entries, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef int32_t column = entries[start].column
    while start < count and entries[start].column == column:
        start += 1
    return start


@cython.final
cdef class SparseSplitter(Splitter):
    cdef NodeStatistics node
    cdef NodeRows rows
    cdef SplitSelector selector
    cdef HistogramCache cache  # never enabled
    cdef PendingThreshold pending
    cdef Workspace workspace
    cdef EntryLoader loader
    cdef SparseBound bound
    cdef FeaturePermutation permutation
    cdef int32_t[MAX_SHUFFLED_FEATURES] shuffled_features, shuffled_orders
    cdef int32_t* feature_indices  # by column: its index in config.features, or -1
    cdef int32_t* drawn_orders  # by column; -1 between uses
    cdef int32_t* drawn_columns  # by order
    cdef int32_t* present_orders

    def __dealloc__(self):
        release_workspace(&self.workspace)
        release_loader(&self.loader)
        release_buffer(&self.bound.memory)

    cdef int start_tree(self, const SearchConfig* config, str criterion) except -1:
        cdef Py_ssize_t i, n_columns = config.data.X.n_columns
        start_workspace(&self.workspace, config)
        start_statistics(&self.node, config, get_criterion(criterion), &self.workspace)
        start_loader(&self.loader, &config.data, &self.rows)
        self.feature_indices = <int32_t*>get_buffer(&self.workspace, FEATURE_ORDER, 16 * n_columns)
        memset(self.feature_indices, -1, 8 * n_columns)
        self.drawn_orders = self.feature_indices + n_columns
        self.drawn_columns = self.drawn_orders + n_columns
        self.present_orders = self.drawn_columns + n_columns
        for i in range(config.n_features):
            self.feature_indices[config.features[i]] = i
        return 0

    cdef int prepare_node(self, NodeTask* task, bint will_split) except -1 nogil:
        return prepare_node(task, will_split, &self.node, &self.rows, &self.cache, &self.workspace)

    cdef int split_node(self, NodeTask* task) except -1 nogil:
        cdef const NodeStatistics* node = &self.node
        cdef SplitSelector* selector = &self.selector
        reserve_row_buffers(&self.workspace, node.n_rows)
        start_node_loading(&self.loader, self.feature_indices)
        prepare_sparse_bound(&self.bound, node, &self.rows)
        selector.max_gain, selector.tolerance = -1, node.tolerance
        self.search_features()
        if selector.needs_second_pass:
            self.search_features()
        if selector.best.kind == NO_SPLIT:
            return False
        if needs_fallback(node, selector, task):
            return split_by_fallback(self, &self.node, task, &self.workspace)
        cdef Py_ssize_t count = load_column(&self.loader, selector.best.feature_index)
        partition_sparse_rows(
            node, self.loader.entries, count, &selector.best, task, &self.workspace
        )
        cdef const double* values = self.loader.index.values
        if selector.best.kind == BY_CODE:
            defer_threshold(
                &self.pending, task.node, values + selector.best.low_code,
                values + selector.best.high_code, False,
            )
        set_task_gain(node, selector, task)
        return True

    cdef void resolve_threshold(self) noexcept nogil:
        resolve_threshold(&self.pending)

    cdef int search_features(self) except -1 nogil:
        """Search `max_features` features, and more while none of them allows a split."""
        cdef const SearchConfig* config = self.node.config
        cdef EntryLoader* loader = &self.loader
        cdef SplitInfo* best = &self.selector.best
        cdef int64_t cost = DRAW_COST * <int64_t>config.max_features
        cdef int column, order = 0
        cdef Py_ssize_t count
        best.kind, best.feature_order = NO_SPLIT, config.n_features
        self.selector.needs_second_pass = False
        if not config.draws_features:
            count = load_features(loader, self.feature_indices)
            return self.search_loaded_columns(count, self.feature_indices)
        self.start_draws()
        if has_more_entries(loader, cost // (4 * SORT_COST)):
            self.search_drawn_features()
            order, cost = config.max_features, 0
        # Draw one at a time until that has cost as much as to order the node's own features.
        while config.max_features <= order < config.n_features and best.kind == NO_SPLIT:
            column = self.draw_column(order)
            cost += 3 * DRAW_COST + estimate_column_cost(loader, column)
            if not has_more_entries(loader, 2 * cost // SORT_COST):
                break
            self.search_column(column, order)
            order += 1
        if best.kind != NO_SPLIT or order == config.n_features:
            return 0
        count = load_features(loader, self.feature_indices)
        if order < config.max_features:
            self.search_loaded_columns(count, NULL)
        if best.kind == NO_SPLIT:
            self.search_first_splittable(count, max(order, config.max_features))
        return 0

    cdef void start_draws(self) noexcept nogil:
        cdef int i, j, count = self.node.config.n_features
        cdef uint64_t seed = draw_bits(self.node.seed, FEATURE_STREAM)
        cdef int32_t* features = self.shuffled_features
        if count > MAX_SHUFFLED_FEATURES:
            self.permutation = create_permutation(seed, count)
            return
        for i in range(count):
            features[i] = i
        for i in range(count):
            j = i + draw_below(seed, i, count - i)
            features[i], features[j] = features[j], features[i]
            self.shuffled_orders[features[i]] = i

    cdef inline int draw_column(self, int order) noexcept nogil:
        cdef const SearchConfig* config = self.node.config
        if config.n_features > MAX_SHUFFLED_FEATURES:
            return config.features[permute_index(&self.permutation, order)]
        return config.features[self.shuffled_features[order]]

    cdef inline int compute_draw_order(self, int column) noexcept nogil:
        if self.feature_indices[column] < 0:
            return -1
        if self.node.config.n_features > MAX_SHUFFLED_FEATURES:
            return unpermute_index(&self.permutation, self.feature_indices[column])
        return self.shuffled_orders[self.feature_indices[column]]

    cdef int search_drawn_features(self) except -1 nogil:
        """Read the first `max_features` by column or by row, whichever is faster."""
        cdef const SearchConfig* config = self.node.config
        cdef EntryLoader* loader = &self.loader
        cdef int i, order, count = 0
        cdef int32_t* columns = self.drawn_columns
        cdef int32_t* orders = self.present_orders
        cdef int64_t cost = -ROW_COST * self.rows.count
        if config.n_features > MAX_SHUFFLED_FEATURES:
            permute_range(self.permutation, 0, config.max_features, columns)
        else:
            memcpy(columns, self.shuffled_features, config.max_features * sizeof(int32_t))
        for order in range(config.max_features if config.n_features < loader.X.n_columns else 0):
            columns[order] = config.features[columns[order]]
        for order in range(config.max_features):
            orders[count] = order
            count += has_column(&loader.stack, columns[order])
        for i in range(count):
            cost += estimate_column_cost(loader, columns[orders[i]])
        if has_more_entries(loader, cost):
            for i in range(count):
                prefetch_column(&loader.stack, columns[orders[i]])
                prefetch(loader.index.columns + columns[orders[i]])
            for i in range(count):
                self.search_column(columns[orders[i]], orders[i])
            return 0
        for i in range(count):
            self.drawn_orders[columns[orders[i]]] = orders[i]
        self.search_loaded_columns(load_rows(loader, self.drawn_orders), self.drawn_orders)
        for i in range(count):
            self.drawn_orders[columns[orders[i]]] = -1
        return 0

    cdef inline int search_column(self, int column, int order) except -1 nogil:
        cdef Py_ssize_t count = load_column(&self.loader, column)
        count_work(&self.workspace, estimate_column_cost(&self.loader, column))
        return self.search_entries(column, order, self.loader.entries, count)

    cdef int search_loaded_columns(self, Py_ssize_t count, const int32_t* orders) except -1 nogil:
        """Search the columns among the first `max_features`. `orders` is by column, or NULL."""
        cdef const SparseEntry* entries = self.loader.entries
        cdef Py_ssize_t stop, start = 0
        cdef int column, order
        while start < count:
            column, stop = entries[start].column, find_column_end(entries, start, count)
            order = orders[column] if orders != NULL else self.compute_draw_order(column)
            if 0 <= order < self.node.config.max_features:
                self.search_entries(column, order, entries + start, stop - start)
            start = stop
        return count_work(&self.workspace, SORT_COST * count)

    cdef int search_first_splittable(self, Py_ssize_t count, int first_order) except -1 nogil:
        """Of the loaded columns, search the first drawn from `first_order` that allows a split."""
        cdef const SparseEntry* entries = self.loader.entries
        cdef SplitSelector empty = self.selector, found = empty
        cdef Py_ssize_t stop, start = 0
        cdef int column, order
        while start < count:
            column, stop = entries[start].column, find_column_end(entries, start, count)
            order = self.compute_draw_order(column)
            if first_order <= order < found.best.feature_order:
                self.selector = empty
                self.search_entries(column, order, entries + start, stop - start)
                if self.selector.best.kind != NO_SPLIT:
                    found = self.selector
            start = stop
        self.selector = found
        return count_work(&self.workspace, SORT_COST * count)

    cdef inline int search_entries(
        self, int column, int order, const SparseEntry* entries, Py_ssize_t count
    ) except -1 nogil:
        if count < self.node.config.min_leaf_rows:  # one side has no zeros
            return 0
        cdef SplitSelector* selector = &self.selector
        cdef SparseFeature sparse = create_sparse_feature(&self.node, column, order, entries, count)
        # A later feature must beat the best by more than rounding; an earlier one need only tie.
        cdef double margin = -1.01 if order < selector.best.feature_order else 0.01
        if can_exceed_gain(
            &self.bound, &self.node, &self.rows, &sparse,
            selector.max_gain + margin * selector.tolerance,
        ):
            search_sparse_feature(&self.node, &self.rows, &sparse, selector, &self.workspace)
        return 0

    cdef object compute_threshold_gains(self, int feature):
        cdef SortedScan scan
        start_node_loading(&self.loader, self.feature_indices)
        cdef Py_ssize_t index, count = load_column(&self.loader, feature)
        cdef SparseFeature sparse = create_sparse_feature(
            &self.node, feature, 0, self.loader.entries, count
        )
        reserve_row_buffers(&self.workspace, self.node.n_rows)
        score_sparse_feature(&self.node, &self.rows, &sparse, &scan, &self.workspace)
        thresholds = np.empty(scan.n_candidates)
        cdef double[::1] out = thresholds
        cdef Py_ssize_t item
        for index in range(scan.n_candidates):
            item = scan.boundaries[index]
            out[index] = INFINITY if item + 1 == scan.n_present else compute_midpoint(
                get_item_value(&self.node, &scan, item), get_item_value(&self.node, &scan, item + 1)
            )
        return select_allowed_thresholds(&self.node, &scan, thresholds)
