# Scratch memory that kernels can grow without the GIL.

from libc.stdlib cimport free, malloc

cdef extern from * nogil:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #define prefer_huge_pages(start, size) madvise(start, size, MADV_HUGEPAGE)
    #define populate_pages(start, size) madvise(start, size, 23) /* MADV_POPULATE_WRITE */
    #else
    #define populate_pages(start, size) ((void)0)
    #define prefer_huge_pages(start, size) ((void)0)
    #endif
    """
    void prefer_huge_pages(void* page, size_t size)
    void populate_pages(void* page, size_t size)

cdef struct Buffer:
    void* block
    void* start  # the block, aligned to a cache line
    size_t size


cdef inline void* reserve_buffer(Buffer* buffer, size_t size) except NULL nogil:
    """Make room for `size` bytes. A buffer that grows loses its contents."""
    if size >= buffer.size:
        release_buffer(buffer)
        size += size // 4 + 64
        buffer.block = malloc(size + 64)
        if buffer.block == NULL:
            with gil:
                raise MemoryError(f"treecore could not allocate {size} bytes.")
        buffer.start = <char*>buffer.block + (64 - <size_t>buffer.block % 64)
        buffer.size = size
        if size > 4 << 20:  # as NumPy does: fewer page faults and TLB misses
            prefer_huge_pages(<void*>((<size_t>buffer.block | 4095) + 1), size - 4096)
    return buffer.start


cdef inline void release_buffer(Buffer* buffer) noexcept nogil:
    free(buffer.block)
    buffer[0] = Buffer(NULL, NULL, 0)


cdef inline void* prefault_pages(void* start, size_t size) noexcept nogil:
    """For new memory that is about to be written: one call costs 40% less than its page faults.

    Huge pages, which larger blocks get, fault rarely.
    """
    if 65536 <= size < 4 << 20:
        populate_pages(<void*>((<size_t>start | 4095) + 1), size - 4096)
    return start


cdef inline void* reserve_dense_buffer(Buffer* buffer, size_t size) except NULL nogil:
    """As `reserve_buffer`, if all `size` bytes will be written."""
    if size < buffer.size:
        return buffer.start
    return prefault_pages(reserve_buffer(buffer, size), size)
