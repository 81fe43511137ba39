# Small nodes wait here, grouped by size, until there are enough for a batch.

from libc.stdint cimport int32_t, uint8_t, uint64_t

from treecore._search.types cimport MAX_BATCH_NODES, MAX_BATCH_ROWS, NodeTask

cdef enum:
    SIZE_CLASS_COUNT = 32  # leaves have the first queues, and nodes to split the next as many
    # The first full queue is emptied first, and a batch adds at most two children for each node.
    QUEUE_CAPACITY = 3 * MAX_BATCH_NODES + 1

cdef struct BatchQueues:
    int batch_size
    uint64_t full_mask
    int32_t[2 * SIZE_CLASS_COUNT] counts
    uint8_t[MAX_BATCH_ROWS + 1] size_classes  # by row count
    NodeTask[2 * SIZE_CLASS_COUNT * QUEUE_CAPACITY] tasks


cdef inline void start_queues(BatchQueues* queues, int batch_size) noexcept nogil:
    """The sizes in one class differ by at most a quarter."""
    cdef int i, size_class = 0, max_size = 1
    queues.batch_size, queues.full_mask = batch_size, 0
    for i in range(2 * SIZE_CLASS_COUNT):
        queues.counts[i] = 0
    for i in range(MAX_BATCH_ROWS + 1):
        if i > max_size:
            size_class, max_size = size_class + 1, i + i // 4
        queues.size_classes[i] = size_class


cdef inline NodeTask* append_task(
    BatchQueues* queues, int32_t n_rows, bint will_split
) noexcept nogil:
    """Return a new entry, for the caller to fill."""
    cdef int queue = queues.size_classes[n_rows] + will_split * SIZE_CLASS_COUNT
    cdef int count = queues.counts[queue]
    queues.counts[queue] = count + 1
    queues.full_mask |= <uint64_t>(count + 1 >= queues.batch_size) << queue
    return &queues.tasks[queue * QUEUE_CAPACITY + count]


cdef inline int take_tasks(BatchQueues* queues, int queue, int limit, NodeTask* out) noexcept nogil:
    """Move up to `limit` tasks out of a queue, and return how many."""
    cdef int i, count = min(queues.counts[queue], limit), rest = queues.counts[queue] - count
    for i in range(count):
        out[i] = queues.tasks[queue * QUEUE_CAPACITY + rest + i]
    queues.counts[queue] = rest
    queues.full_mask &= ~(<uint64_t>(rest < queues.batch_size) << queue)
    return count


cdef inline int take_largest_tasks(
    BatchQueues* queues, NodeTask* out, bint* will_split
) noexcept nogil:
    """Fill a batch from several queues, when none is full. Return the number of tasks."""
    cdef int count = 0, queue = 2 * SIZE_CLASS_COUNT - 1
    while queue and not queues.counts[queue]:
        queue -= 1
    will_split[0] = queue >= SIZE_CLASS_COUNT
    while True:
        count += take_tasks(queues, queue, queues.batch_size - count, out + count)
        queue -= 1
        # The first class has the single rows, which are never padded.
        if count == queues.batch_size or queue <= will_split[0] * SIZE_CLASS_COUNT:
            return count
