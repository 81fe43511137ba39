# The splitter of dense tables: it draws a node's features, and runs the stages on them.

cdef inline int count_node_threads(const SearchConfig* config, Py_ssize_t n_rows) noexcept nogil:
    """The threads that a node's share of the rows does not earn have other nodes."""
    cdef Py_ssize_t count = config.n_node_threads
    if count == 1:
        return 1
    count = (count * n_rows + config.n_root_rows // 4) // config.n_root_rows
    return max(1, min(count, n_rows * config.max_features // config.min_thread_values))


@cython.final
cdef class FeatureRangeSearch:
    """Searches some of a large node's features on another thread."""

    cdef FeatureSearcher searcher
    cdef const NodeStatistics* node
    cdef const NodeRows* rows
    cdef const int32_t* feature_order
    cdef int first, stop
    cdef bint keeps_bins

    def __dealloc__(self):
        release_workspace(&self.searcher.workspace)

    def run_search(self):
        cdef FeatureSearcher* searcher = &self.searcher
        cdef HistogramReuse reuse = HistogramReuse(False, NULL, self.keeps_bins)
        with nogil:
            start_searcher(searcher, self.node.config, False)
            reset_searcher(searcher, self.node, -1)
            search_feature_range(
                self.node, self.rows, self.feature_order, self.first, self.stop, reuse, searcher
            )


@cython.final
cdef class ExactSplitter(Splitter):
    cdef NodeStatistics node
    cdef NodeRows rows
    cdef HistogramCache cache
    cdef PendingThreshold pending
    cdef FeatureSearcher searcher
    cdef Workspace* workspace
    cdef int32_t* feature_order  # shuffled while a node draws from it; then the swaps
    cdef NodeBatch* batch
    cdef RunTeam team  # None unless large nodes are searched in runs
    cdef bint is_large  # the node last prepared
    cdef list range_searches
    cdef bint keeps_bins  # every search is of the same rows

    def __dealloc__(self):
        release_workspace(&self.searcher.workspace)

    cdef int start_tree(self, const SearchConfig* config, str criterion) except -1:
        self.workspace = &self.searcher.workspace
        start_statistics(&self.node, config, get_criterion(criterion), self.workspace)
        start_cache(&self.cache, &self.node)
        start_searcher(&self.searcher, config, self.cache.is_enabled)
        self.feature_order = <int32_t*>get_buffer(
            self.workspace, FEATURE_ORDER, 8 * config.n_features
        )
        memcpy(self.feature_order, config.features, 4 * config.n_features)
        uses_runs = config.n_root_rows >= MIN_LARGE_ROWS and can_search_in_runs(&self.node)
        self.team = (self.team or RunTeam()) if uses_runs else None
        self.batch_size, self.max_batch_rows = KEY_LANES, 0
        if can_search_batches(&self.node):
            self.batch = create_batch(config, self.workspace)
            self.max_batch_rows = choose_max_batch_rows(config)
            if self.cache.is_enabled:
                self.max_batch_rows = min(self.max_batch_rows, MIN_CACHED_ROWS - 1)
        return 0

    cdef int prepare_node(self, NodeTask* task, bint will_split) except -1 nogil:
        cdef bint was_large = self.is_large
        self.is_large = (
            task.node.n_rows >= MIN_LARGE_ROWS and self.team is not None
            and not self.node.config.is_inspected
        )
        self.cache.are_histograms_valid &= self.is_large == was_large
        if not self.is_large:
            return prepare_node(
                task, will_split, &self.node, &self.rows, &self.cache, self.workspace
            )
        self.team.resize(count_node_threads(self.node.config, task.node.n_rows))
        return prepare_large_node(
            task, will_split, &self.node, &self.rows, &self.cache, self.team, self.workspace
        )

    cdef int split_node(self, NodeTask* task) except -1 nogil:
        cdef const NodeStatistics* node = &self.node
        if node.n_rows == 2 and self.split_two_rows(task):
            return True
        cdef FeatureSearcher* searcher = &self.searcher
        if self.is_large:
            search_large_node(
                &self.node, &self.rows, task.node.impurity, self.plan_reuse(1), &self.cache,
                searcher, self.team,
            )
        else:
            searcher = self.search_features()
        cdef const SplitSelector* selector = &searcher.selector
        if selector.best.kind == NO_SPLIT:
            return False
        if needs_fallback(node, selector, task):
            return split_by_fallback(self, &self.node, task, self.workspace)
        if self.is_large:
            partition_large_node(node, &self.rows, &selector.best, task, self.team, self.workspace)
        else:
            apply_best_split(node, &self.rows, searcher, task, &self.pending)
        store_cache_entry(&self.cache, node, task, self.workspace)
        set_task_gain(node, selector, task)
        return True

    cdef int split_batch(self, NodeTask* tasks, int count, bint will_split) except -1 nogil:
        return split_batch(
            self.batch, tasks, count, will_split, self, &self.node, &self.rows, &self.searcher
        )

    cdef inline bint split_two_rows(self, NodeTask* task) noexcept nogil:
        """Any split of two rows gains their whole cost, so the first feature wins."""
        cdef const SearchConfig* config = self.node.config
        cdef uint64_t seed = draw_bits(task.seed, FEATURE_STREAM)
        cdef int index = draw_first_feature(seed, config.n_features) if config.draws_features else 0
        return (
            self.node.criterion.is_quadratic
            and config.min_leaf_weight == 0
            and config.monotonic_signs == NULL
            and not config.has_random_splits
            and not config.data.columns[config.features[index]].n_categories
            and split_pair(&config.data, task, config.features[index], &self.pending)
        )

    cdef inline FeatureSearcher* search_features(self) except NULL nogil:
        """Search `max_features` features, and more while none allows a split. Return the finder."""
        cdef const NodeStatistics* node = &self.node
        cdef const SearchConfig* config = node.config
        cdef FeatureSearcher* searcher = &self.searcher
        cdef int stop = config.max_features
        cdef int n_threads = min(count_node_threads(config, node.n_rows), (stop + 1) // 2)
        cdef HistogramReuse reuse = self.plan_reuse(n_threads)
        self.draw_features(0, stop)
        if n_threads > 1:
            searcher = self.search_on_threads(n_threads)
        else:
            reset_searcher(searcher, node, -1)
            search_feature_range(node, &self.rows, self.feature_order, 0, stop, reuse, searcher)
        while searcher.selector.best.kind == NO_SPLIT and stop < config.n_features:
            self.draw_features(stop, stop + 1)
            stop += 1
            search_feature_range(
                node, &self.rows, self.feature_order, stop - 1, stop, reuse, searcher
            )
        if searcher.selector.needs_second_pass:  # now the maximum gain is known from the start
            self.cache.smaller_child_rows.count, reuse.keeps_bins = 0, False
            reset_searcher(searcher, node, searcher.selector.max_gain)
            search_feature_range(node, &self.rows, self.feature_order, 0, stop, reuse, searcher)
        if config.draws_features:
            restore_feature_order(
                config, stop, self.feature_order, self.feature_order + config.n_features
            )
        return searcher

    cdef inline void draw_features(self, int first, int stop) noexcept nogil:
        cdef const SearchConfig* config = self.node.config
        cdef uint64_t seed = draw_bits(self.node.seed, FEATURE_STREAM)
        cdef int32_t* order = self.feature_order
        if config.draws_features:
            draw_features(config, seed, first, stop, order, order + config.n_features)

    cdef inline HistogramReuse plan_reuse(self, int n_threads) noexcept nogil:
        cdef HistogramCache* cache = &self.cache
        cdef HistogramReuse reuse = HistogramReuse(False, NULL, self.keeps_bins)
        if cache.is_enabled and self.node.n_rows >= MIN_CACHED_ROWS:
            validate_cache_entry(cache, &self.node)
            reuse.keeps_histograms = (
                cache.keeps_histograms and n_threads == 1 and uses_histograms(&self.node)
            )
            if reuse.keeps_histograms and cache.is_hit and cache.are_histograms_valid:
                if not self.is_large:
                    reload_rows(&self.node, &cache.smaller_child_rows)
                reuse.subtracted_rows = &cache.smaller_child_rows
        cache.are_histograms_valid = reuse.keeps_histograms
        return reuse

    cdef FeatureSearcher* search_on_threads(self, int n_threads) except NULL with gil:
        """Search ranges of features on threads, then apply the tie rule to the ranges in order."""
        cdef Py_ssize_t index, count = self.node.config.max_features, n_ranges = n_threads
        if self.keeps_bins:  # small ranges balance the refinement, and here cost no extra pass
            n_ranges = max(n_ranges, min(count // 4, 8 * n_ranges))
        cdef FeatureRangeSearch search
        cdef double shared_gain = -1
        searches = self.range_searches = self.range_searches or []
        searches += [FeatureRangeSearch() for _ in range(len(searches), n_ranges)]
        for index in range(n_ranges):
            search = searches[index]
            search.node, search.rows = &self.node, &self.rows
            search.feature_order, search.keeps_bins = self.feature_order, self.keeps_bins
            search.searcher.selector.shared_gain = &shared_gain
            search.first, search.stop = count * index // n_ranges, count * (index + 1) // n_ranges
        run_tasks(FeatureRangeSearch.run_search, searches[:n_ranges], n_threads)
        cdef double max_gain = -1
        for search in searches[:n_ranges]:
            search.searcher.selector.shared_gain = NULL
            max_gain = max(max_gain, search.searcher.selector.max_gain)
        for search in searches[:n_ranges]:
            if search.searcher.selector.max_gain >= max_gain - self.node.tolerance:
                break
        cdef SplitSelector* selector = &search.searcher.selector
        selector.max_gain = max_gain
        if selector.best.kind != NO_SPLIT:
            selector.needs_second_pass |= selector.best.gain < max_gain - self.node.tolerance
        return &search.searcher

    cdef void resolve_threshold(self) noexcept nogil:
        cdef int lane
        resolve_threshold(&self.pending)
        for lane in range(KEY_LANES if self.max_batch_rows else 0):
            resolve_threshold(&self.batch.thresholds[lane])

    cdef object compute_threshold_gains(self, int feature):
        return compute_threshold_gains(&self.node, &self.rows, feature, self.workspace)

    cdef object inspect_stages(self, int feature, Py_ssize_t boundary):
        return inspect_stages(&self.node, &self.rows, feature, boundary, self.workspace)
