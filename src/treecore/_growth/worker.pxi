# What one thread owns while it grows trees.

cdef enum:
    MAX_CHUNKS = 400
    MAX_COMPACT_LEVELS = 6


@cython.final
cdef class Worker:
    """One thread's splitter and the memory of its nodes, reused from tree to tree."""

    cdef Splitter splitter
    cdef Buffer[MAX_CHUNKS] chunks
    cdef int n_chunks
    cdef char* free
    cdef size_t available
    cdef Buffer[2] queues
    cdef NodeTask* tasks
    cdef Py_ssize_t n_tasks, capacity, n_splits
    cdef SearchConfig config  # the tree's, or one for a compact copy of a subtree's rows
    cdef Buffer[MAX_COMPACT_LEVELS] compact_copies
    cdef Buffer[MAX_COMPACT_LEVELS + 1] batch_queues  # of the nodes on each copy of the rows

    def __cinit__(self, Splitter splitter not None):
        self.splitter = splitter

    def __dealloc__(self):
        for i in range(MAX_CHUNKS):
            release_buffer(&self.chunks[i])
        for i in range(MAX_COMPACT_LEVELS):
            release_buffer(&self.compact_copies[i])
        for i in range(MAX_COMPACT_LEVELS + 1):
            release_buffer(&self.batch_queues[i])
        release_buffer(&self.queues[0])
        release_buffer(&self.queues[1])

    cdef inline void* allocate(self, size_t size) except NULL nogil:
        """Memory that stays valid until the next tree."""
        size = (size + 7) // 8 * 8
        if size > self.available:
            self.available = max(4 * size, <size_t>16384 << (self.n_chunks // 2))
            self.free = <char*>reserve_dense_buffer(&self.chunks[self.n_chunks], self.available)
            self.n_chunks += 1
        self.available -= size
        self.free += size
        return self.free - size

    cdef BatchQueues* get_batch_queues(self, int level) except NULL nogil:
        """They are empty between subtrees."""
        cdef Buffer* buffer = &self.batch_queues[level]
        if not buffer.size:
            start_queues(
                <BatchQueues*>reserve_buffer(buffer, sizeof(BatchQueues)), self.splitter.batch_size
            )
        return <BatchQueues*>buffer.start

    cdef inline int push(self, const NodeTask* task) except -1 nogil:
        if self.n_tasks == self.capacity:
            self.queues[0], self.queues[1] = self.queues[1], self.queues[0]
            self.capacity = 2 * self.capacity + 64
            reserve_buffer(&self.queues[0], self.capacity * sizeof(NodeTask))
            if self.n_tasks:
                memcpy(self.queues[0].start, self.tasks, self.n_tasks * sizeof(NodeTask))
            self.tasks = <NodeTask*>self.queues[0].start
        self.tasks[self.n_tasks] = task[0]
        self.n_tasks += 1
        return 0

    cdef int push_by_gain(self, const NodeTask* task) except -1 nogil:
        cdef Py_ssize_t i = self.n_tasks
        self.push(task)
        while i and _has_priority(task, &self.tasks[(i - 1) // 2]):
            self.tasks[i] = self.tasks[(i - 1) // 2]
            i = (i - 1) // 2
        self.tasks[i] = task[0]
        return 0

    cdef NodeTask pop_by_gain(self) noexcept nogil:
        cdef NodeTask* heap = self.tasks
        cdef NodeTask first = heap[0]
        cdef Py_ssize_t i = 0, child = 1
        self.n_tasks -= 1
        while child < self.n_tasks:
            child += child + 1 < self.n_tasks and _has_priority(&heap[child + 1], &heap[child])
            if not _has_priority(&heap[child], &heap[self.n_tasks]):
                break
            heap[i] = heap[child]
            i, child = child, 2 * child + 1
        heap[i] = heap[self.n_tasks]
        return first


cdef inline bint _has_priority(const NodeTask* a, const NodeTask* b) noexcept nogil:
    """The greater gain goes first, and of two that tie the one further left."""
    cdef double gain_a = a.gain * a.node.weight, gain_b = b.gain * b.node.weight
    if abs(gain_a - gain_b) <= get_tie_tolerance() * max(gain_a, gain_b):
        return a.rows < b.rows
    return gain_a > gain_b
