"""The node loop: split nodes until a stopping rule applies, depth first or best first."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from treecore._growth.batch_queues cimport (
    SIZE_CLASS_COUNT,
    BatchQueues,
    append_task,
    start_queues,
    take_largest_tasks,
    take_tasks,
)
from treecore._growth.quantization cimport QuantizedMatrix
from treecore._growth.flatten cimport flatten_tree
from treecore._common.matrix cimport get_value
from treecore._common.memory cimport Buffer, release_buffer, reserve_buffer, reserve_dense_buffer
from treecore._common.random cimport LEFT_STREAM, RIGHT_STREAM, draw_bits
from treecore._common.simd cimport count_trailing_zeros
from treecore._search.row_copy cimport copy_rows, get_row_size
from treecore._search.splitter cimport Splitter
from treecore._search.types cimport (
    MAX_BATCH_NODES,
    MAX_BATCH_ROWS,
    MAX_CODES,
    Node,
    NodeTask,
    QuantizedData,
    SearchConfig,
    get_node_size,
    get_node_values,
    get_tie_tolerance,
)

import numpy as np

MAX_UNCORRECTED_CATEGORIES = FEW_CATEGORIES

cdef enum:
    MIN_SPARSE_CLASSES = 32
    COMPACT_RATIO = 8  # a subtree is copied once it has this many times fewer rows than its source
    MIN_COMPACT_BYTES = 2 << 20  # of the source: a smaller one stays in the CPU cache
    MIN_COMPACT_BATCHED_ROWS = 2048  # a smaller subtree would leave its batches part empty
    MAX_ROWS = 2147483647
    FEW_CATEGORIES = 12  # their subsets fit noise about as well as the thresholds of a number do

include "worker.pxi"


cdef class SubtreeTask:
    """A node that any thread may grow."""

    cdef NodeTask task
    cdef NodeTask* original  # of which `task` is a copy, if its parent refers to that

    @property
    def row_count(self):
        return self.task.node.n_rows


@cython.final
cdef class Grower:
    """One tree while it grows. `builder.py` has validated the arrays and parameters."""

    cdef SearchConfig config
    cdef Buffer rows, category_penalties
    cdef object arrays
    cdef list workers
    cdef str criterion
    cdef bint can_compact
    cdef int32_t n_rows
    cdef int64_t max_depth, min_rows_to_split, max_leaves
    cdef double min_gain, total_weight, weight_unit, lower_bound, upper_bound
    cdef uint64_t seed
    cdef Node* root

    def __cinit__(self, QuantizedMatrix matrix, y, int n_classes, weights, parameters, seed):
        cdef SearchConfig* config = &self.config
        cdef const double[:, ::1] targets
        cdef const int32_t[:, ::1] labels
        cdef const int32_t[::1] columns = parameters.split_features
        cdef const int32_t[::1] inputs = parameters.linear_features
        cdef int32_t column
        cdef const int8_t[::1] monotonic = parameters.monotonic
        self.arrays, self.workers, self.seed = (matrix, y, weights, parameters), [], seed
        config.data, self.criterion = matrix.data, parameters.criterion
        config.n_outputs, config.n_classes = y.shape[1], max(n_classes, 1)
        config.n_values = config.n_outputs * config.n_classes
        if n_classes:
            labels = y
            config.labels = &labels[0, 0]
        else:
            targets = y
            config.y = &targets[0, 0]
        config.features, config.n_features = &columns[0], columns.shape[0]
        config.max_features = min(parameters.max_features or config.n_features, config.n_features)
        for column in columns[: columns.shape[0] if config.data.sparse == NULL else 0]:
            config.max_codes = max(config.max_codes, config.data.columns[<int>column].n_codes)
        config.draws_features = parameters.max_features is not None
        config.has_random_splits = parameters.random_splits
        if monotonic is not None:
            config.monotonic_signs = &monotonic[0]
        if inputs is not None and inputs.shape[0]:
            config.linear_features, config.n_linear_features = &inputs[0], inputs.shape[0]
        config.min_leaf_rows = _cap_limit(parameters.min_samples_leaf)
        self.max_depth = _cap_limit(parameters.max_depth)
        self.max_leaves = _cap_limit(parameters.max_leaf_nodes)
        self.min_rows_to_split = max(
            _cap_limit(parameters.min_samples_split), 2 * <int64_t>config.min_leaf_rows
        )
        self._select_rows(weights)
        if parameters.category_penalty and config.data.has_categories:
            self._set_category_penalties(parameters.category_penalty, parameters.corrected_features)
        self.lower_bound, self.upper_bound = parameters.value_bounds
        config.has_sparse_values = (
            config.n_outputs == 1 and MIN_SPARSE_CLASSES <= n_classes <= MAX_CODES
            and not parameters.prune_by_error
        )
        config.n_node_threads, config.min_thread_values = 1, 1
        config.n_root_rows, config.is_best_first = self.n_rows, self.max_leaves < MAX_ROWS
        # These read X for every row, and would gain nothing from a copy of the codes.
        self.can_compact = not config.has_random_splits and not config.n_linear_features
        self.can_compact &= config.data.sparse == NULL
        config.min_leaf_weight = parameters.min_weight_fraction_leaf * self.total_weight
        self.min_gain = parameters.min_impurity_decrease * (1 - get_tie_tolerance())

    def __dealloc__(self):
        release_buffer(&self.rows)
        release_buffer(&self.category_penalties)

    cdef int _select_rows(self, const double[::1] weights) except -1:
        """List the rows of positive weight. Weights that are all equal are ignored."""
        cdef int32_t row, count = 0, n_rows = self.config.data.X.n_rows
        cdef int32_t* rows = <int32_t*>reserve_dense_buffer(
            &self.rows, (n_rows + <size_t>MAX_BATCH_ROWS) * sizeof(int32_t)
        )
        cdef double weight = 1, max_weight = 0, min_weight = INFINITY, total = 0
        cdef bint is_weighted = weights is not None, is_integer = True
        if is_weighted and weights.shape[0] != n_rows:
            raise ValueError("There must be one weight for each row.")
        with nogil:
            for row in range(n_rows):
                if is_weighted:
                    weight = weights[row]
                rows[count] = row
                count += weight > 0
                total += weight
                is_integer &= <int32_t>min(weight, 256.0) == weight
                max_weight = max(max_weight, weight)
                min_weight = min(min_weight, weight + (weight <= 0) * 1e308)
        if not count:
            raise ValueError("Every sample_weight is zero, so there are no rows to fit.")
        self.n_rows, self.total_weight, self.weight_unit = count, count, max_weight
        self.config.has_integer_weights = is_integer or min_weight == max_weight
        if total == INFINITY:
            raise ValueError("The sum of sample_weight is too large for float64. Scale it down.")
        if min_weight < max_weight:
            self.config.weights, self.total_weight, self.weight_unit = &weights[0], total, 1
        return 0

    cdef int _set_category_penalties(self, double penalty, corrected_features) except -1:
        cdef Py_ssize_t column, column_count = self.config.data.X.n_columns
        cdef double* penalties = <double*>reserve_buffer(
            &self.category_penalties, column_count * sizeof(double)
        )
        for column in range(column_count):
            penalties[column] = penalty * (
                self._has_many_categories(column) if corrected_features is None
                else column in corrected_features
            )
        self.config.category_penalties = penalties
        return 0

    cdef bint _has_many_categories(self, Py_ssize_t column) noexcept:
        """Only rows of positive weight count, so that a weight of 0 equals dropping its row."""
        cdef const QuantizedData* table = &self.config.data
        cdef const int32_t* rows = <const int32_t*>self.rows.start
        cdef double[FEW_CATEGORIES + 1] seen
        cdef Py_ssize_t i, j, count = 0
        for i in range(self.n_rows if table.columns[column].n_categories > FEW_CATEGORIES else 0):
            seen[count] = get_value(&table.X, rows[i], column)
            j = 0
            while j < count and seen[j] != seen[count]:
                j += 1
            count += j == count and seen[count] == seen[count]
            if count > FEW_CATEGORIES:
                return True
        return False

    def set_node_threads(self, int n_threads, Py_ssize_t min_thread_values):
        """Let workers that are registered later search a large node's features on threads."""
        self.config.n_node_threads = n_threads
        self.config.min_thread_values = max(min_thread_values, 1)

    def register_worker(self, Worker worker not None):
        """Give the worker to this tree; the nodes that it made for another are discarded."""
        worker.n_chunks = worker.available = worker.n_tasks = worker.n_splits = 0
        worker.config = self.config
        worker.splitter.start_tree(&worker.config, self.criterion)
        if worker not in self.workers:
            self.workers.append(worker)

    def create_root_task(self, Worker worker not None):
        """The task that is the whole tree."""
        cdef SubtreeTask subtree = SubtreeTask.__new__(SubtreeTask)
        self.root = self._create_node(worker, self.n_rows)
        cdef int32_t* rows = <int32_t*>self.rows.start
        subtree.task = NodeTask(
            self.root, rows, 0, 0, 0, False, 0, self.seed, self.lower_bound, self.upper_bound, NULL
        )
        return subtree

    cdef inline Node* _create_node(self, Worker worker, int32_t n_rows) except NULL nogil:
        cdef Node* node = <Node*>worker.allocate(get_node_size(&self.config, n_rows))
        node.left = node.right = NULL
        node.n_rows = n_rows
        return node

    cdef inline int _try_split(self, Worker worker, NodeTask* task) except -1 nogil:
        """Prepare the task's node, and return whether a split was found and is allowed."""
        cdef bint will_split = worker.splitter.prepare_node(
            task, self._may_split(task.depth, task.node.n_rows)
        )
        if self.config.monotonic_signs != NULL:
            self._clip_value(task)
        return will_split and worker.splitter.split_node(task) and self._accept_split(worker, task)

    cdef inline bint _may_split(self, int32_t depth, int32_t n_rows) noexcept nogil:
        return (depth < self.max_depth) & (n_rows >= self.min_rows_to_split)

    cdef inline int _accept_split(self, Worker worker, NodeTask* task) except -1 nogil:
        cdef Node* node = task.node
        cdef size_t size
        if node.categories != NULL:
            size = (node.categories[0] + <size_t>1) * sizeof(int32_t)
            node.categories = <int32_t*>memcpy(worker.allocate(size), node.categories, size)
        return self.min_gain == 0 or task.gain * (node.weight / self.total_weight) >= self.min_gain

    cdef inline double* _get_bounded_value(self, const NodeTask* task) noexcept nogil:
        """What a monotonic constraint bounds: the target, or the second class's probability."""
        return get_node_values(task.node) + self.config.n_classes - 1

    cdef void _clip_value(self, const NodeTask* task) noexcept nogil:
        cdef double* value = self._get_bounded_value(task)
        if not task.lower_bound <= value[0] <= task.upper_bound:
            value[0] = min(max(value[0], task.lower_bound), task.upper_bound)
            if self.config.n_classes == 2:
                (value - 1)[0] = 1 - value[0]

    cdef inline int _create_child_tasks(
        self, Worker worker, const NodeTask* task, NodeTask* left, NodeTask* right
    ) except -1 nogil:
        worker.n_splits += 1
        left[0] = right[0] = task[0]
        left.node = task.node.left = self._create_node(worker, task.n_left)
        right.node = task.node.right = self._create_node(worker, task.node.n_rows - task.n_left)
        right.rows += task.n_left
        left.depth = right.depth = task.depth + 1
        left.seed = draw_bits(task.seed, LEFT_STREAM)
        right.seed = draw_bits(task.seed, RIGHT_STREAM)
        return 0

    cdef inline int _create_children(
        self, Worker worker, const NodeTask* task, NodeTask* children
    ) except -1 nogil:
        """Make the children of a task that `_try_split` accepted.

        The larger comes first: if it is split next, the splitter can reuse its parent's sums.
        """
        cdef bint right_first = task.n_left < task.node.n_rows - task.n_left
        cdef NodeTask* left = children + right_first
        cdef NodeTask* right = children + (1 - right_first)
        self._create_child_tasks(worker, task, left, right)
        cdef const int8_t* signs = self.config.monotonic_signs
        if signs == NULL or not signs[task.node.feature]:
            return 0
        worker.splitter.prepare_node(left, False)
        worker.splitter.prepare_node(right, False)
        cdef double total = self._get_bounded_value(left)[0] + self._get_bounded_value(right)[0]
        cdef double middle = min(max(total / 2, task.lower_bound), task.upper_bound)
        if signs[task.node.feature] > 0:
            left.upper_bound = right.lower_bound = middle
        else:
            left.lower_bound = right.upper_bound = middle
        return 0

    def grow_subtree(
        self, Worker worker not None, SubtreeTask subtree not None, int64_t min_task_row_count
    ):
        """Grow a subtree, but yield side subtrees of at least `min_task_row_count` rows."""
        cdef SubtreeTask yielded
        cdef bint has_yielded
        if self.max_leaves < MAX_ROWS:
            with nogil:
                self._grow_best_first(worker, &subtree.task)
            return
        worker.push(&subtree.task)
        while True:
            yielded = SubtreeTask.__new__(SubtreeTask)
            with nogil:
                has_yielded = self._grow_depth_first(worker, min_task_row_count, &yielded.task)
            if not has_yielded:
                return
            yield yielded

    cdef int _grow_depth_first(
        self, Worker worker, int64_t min_task_row_count, NodeTask* yielded
    ) except -1 nogil:
        """Grow the waiting tasks. Return True, to be called again, once one is to be yielded."""
        cdef Py_ssize_t n_rows = self.config.data.X.n_rows
        return self._grow_tasks(worker, 0, n_rows, 0, min_task_row_count, yielded)

    cdef int _grow_tasks(
        self, Worker worker, Py_ssize_t n_outer_tasks, Py_ssize_t n_source_rows, int level,
        int64_t min_task_row_count, NodeTask* yielded,
    ) except -1 nogil:
        """Grow the tasks above the first `n_outer_tasks`, whose rows index `n_source_rows` rows."""
        cdef NodeTask task
        cdef NodeTask[2] children
        cdef int64_t max_copied = min(n_source_rows // COMPACT_RATIO, min_task_row_count - 1)
        cdef int max_batch_rows = worker.splitter.max_batch_rows
        cdef int min_copied = MIN_COMPACT_BATCHED_ROWS if max_batch_rows else 32
        cdef BatchQueues* queues = worker.get_batch_queues(level) if max_batch_rows else NULL
        cdef bint may_copy
        if not self.can_compact or level == MAX_COMPACT_LEVELS or (
            n_source_rows * get_row_size(&self.config) < MIN_COMPACT_BYTES
        ):
            max_copied = 0
        while worker.n_tasks > n_outer_tasks:
            worker.n_tasks -= 1
            task, may_copy = worker.tasks[worker.n_tasks], True
            while True:
                if task.node.n_rows <= max_batch_rows:
                    self._enqueue_task(worker, queues, task)
                    self._grow_full_batches(worker, queues)
                    break
                may_copy &= task.depth + 1 < self.max_depth
                if may_copy and min_copied < task.node.n_rows <= max_copied:
                    self._grow_compact(worker, &task, level)
                    break
                if not self._try_split(worker, &task):
                    break
                self._create_children(worker, &task, children)
                # After an unbalanced split, the histogram cache refers to rows by their old index.
                may_copy = 3 * <int64_t>children[1].node.n_rows > task.node.n_rows
                task = children[0]
                if children[1].node.n_rows >= min_task_row_count:
                    yielded[0] = children[1]
                    worker.push(&task)
                    return True
                worker.push(&children[1])
        if max_batch_rows:
            self._empty_queues(worker, queues)
        return False

    cdef inline void _enqueue_task(
        self, Worker worker, BatchQueues* queues, NodeTask task
    ) noexcept nogil:
        cdef int32_t i = 1, n_rows = task.node.n_rows
        cdef bint will_split = self._may_split(task.depth, n_rows)
        cdef const int32_t* labels = worker.config.labels
        if labels != NULL:  # half of all nodes are pure, and would leave their lanes idle
            while i < n_rows and labels[task.rows[i]] == labels[task.rows[0]]:
                i += 1
            will_split &= i < n_rows
        append_task(queues, n_rows, will_split)[0] = task

    cdef int _grow_full_batches(self, Worker worker, BatchQueues* queues) except -1 nogil:
        cdef NodeTask[MAX_BATCH_NODES] tasks
        cdef int queue, count
        while queues.full_mask:
            queue = count_trailing_zeros(queues.full_mask)
            count = take_tasks(queues, queue, queues.batch_size, tasks)
            self._grow_batch(worker, queues, tasks, count, queue >= SIZE_CLASS_COUNT)
        return 0

    cdef int _empty_queues(self, Worker worker, BatchQueues* queues) except -1 nogil:
        cdef NodeTask[MAX_BATCH_NODES] tasks
        cdef bint will_split = False
        cdef int count
        while count := take_largest_tasks(queues, tasks, &will_split):
            self._grow_batch(worker, queues, tasks, count, will_split)
            self._grow_full_batches(worker, queues)
        return 0

    cdef int _grow_batch(
        self, Worker worker, BatchQueues* queues, NodeTask* tasks, int count, bint will_split
    ) except -1 nogil:
        cdef int mask = worker.splitter.split_batch(tasks, count, will_split)
        cdef NodeTask left, right
        cdef NodeTask* task
        while mask:
            task, mask = &tasks[count_trailing_zeros(mask)], mask & (mask - 1)
            if self._accept_split(worker, task):
                self._create_child_tasks(worker, task, &left, &right)
                self._enqueue_task(worker, queues, left)
                self._enqueue_task(worker, queues, right)
        return 0

    cdef int _grow_compact(self, Worker worker, NodeTask* task, int level) except -1 nogil:
        """Grow a subtree on adjacent copies of its rows, which its nodes read again and again."""
        cdef SearchConfig source = worker.config
        cdef Py_ssize_t n_rows = task.node.n_rows
        copy_rows(&source, task.rows, n_rows, &worker.config, &worker.compact_copies[level])
        worker.push(task)
        self._grow_tasks(worker, worker.n_tasks - 1, n_rows, level + 1, MAX_ROWS, NULL)
        worker.config = source
        return 0

    cdef int _try_children(self, Worker worker, NodeTask* task) except -1 nogil:
        """Unless that was done, try to split a node, and give its task the children."""
        if task.is_tried:
            return 0
        task.is_tried, task.children = True, NULL
        if self._try_split(worker, task):
            task.children = <NodeTask*>worker.allocate(2 * sizeof(NodeTask))
            self._create_children(worker, task, task.children)
            task.children[0].is_tried = task.children[1].is_tried = False
        return 0

    def try_ahead(self, Worker worker not None, SubtreeTask subtree not None):
        """Try one node before `grow_subtree` grows a tree best first, on any thread.

        Return the node's weighted gain and its children's tasks.
        """
        cdef NodeTask* task = subtree.original or &subtree.task
        cdef SubtreeTask child
        with nogil:
            self._try_children(worker, task)
        children = [SubtreeTask.__new__(SubtreeTask) for _ in range(2 if task.children else 0)]
        for index, child in enumerate(children):
            child.original = task.children + <int>index
            child.task = child.original[0]
        return task.gain * task.node.weight, children

    cdef int _grow_best_first(self, Worker worker, NodeTask* start) except -1 nogil:
        cdef NodeTask* children
        cdef int64_t i, n_leaves = 1
        self._try_children(worker, start)
        if start.children != NULL:
            worker.push(start)
        while worker.n_tasks and n_leaves < self.max_leaves:
            children = worker.pop_by_gain().children
            n_leaves += 1
            for i in range(2):
                if n_leaves == self.max_leaves:
                    children[i].depth = MAX_ROWS  # only to be prepared
                self._try_children(worker, &children[i])
                if children[i].children != NULL:
                    worker.push_by_gain(&children[i])
        for i in range(worker.n_tasks):
            worker.tasks[i].node.left = NULL
        return 0

    def compute_threshold_gains(self, Worker worker not None, int feature):
        """The root's impurity, a feature's allowed thresholds, and the gain of each."""
        cdef SubtreeTask subtree = self.create_root_task(worker)
        worker.config.is_inspected = True
        if not worker.splitter.prepare_node(&subtree.task, True):
            return 0.0, np.empty(0), np.empty(0)
        return self.root.impurity, *worker.splitter.compute_threshold_gains(feature)

    def inspect_stages(self, Worker worker not None, int feature, Py_ssize_t boundary):
        """The output of each histogram stage for one feature of the root, for tests."""
        cdef SubtreeTask subtree = self.create_root_task(worker)
        worker.config.is_inspected = True
        if not worker.splitter.prepare_node(&subtree.task, True):
            raise ValueError("The root is pure, so it has no histograms.")
        return worker.splitter.inspect_stages(feature, boundary)

    def finish_tree(self, pruning):
        """The arrays of the grown tree; see `flatten_tree` for `pruning`."""
        cdef Worker worker
        for worker in self.workers:
            worker.splitter.resolve_threshold()
        n_splits = sum([(<Worker>worker).n_splits for worker in self.workers])
        return flatten_tree(self.root, n_splits, &self.config, self.weight_unit, pruning)


cdef int64_t _cap_limit(limit) except -1:
    return MAX_ROWS if limit is None or limit > MAX_ROWS else limit
