# Handle several rows at once, by the bits or the bytes of a word.

from libc.stdint cimport int32_t, uint8_t, uint64_t

from treecore._common.simd cimport CODE_ROWS, append_rows


cdef inline uint64_t read_word(const uint8_t* data) noexcept nogil:
    """Eight bytes in little-endian order. Compilers make this one load."""
    return (
        <uint64_t>data[0] | <uint64_t>data[1] << 8 | <uint64_t>data[2] << 16
        | <uint64_t>data[3] << 24 | <uint64_t>data[4] << 32 | <uint64_t>data[5] << 40
        | <uint64_t>data[6] << 48 | <uint64_t>data[7] << 56
    )


cdef inline void divide_rows(
    const int32_t* rows, Py_ssize_t first, Py_ssize_t count, uint64_t mask, int32_t** chosen,
    int32_t** others,
) noexcept nogil:
    """Append each of up to 64 `rows` to `chosen` if its bit is set, and else to `others`.

    NULL rows are numbered from `first`. `others` may be NULL, and `chosen` may trail `rows`.
    """
    cdef Py_ssize_t i, step
    cdef const int32_t* source = NULL
    cdef int32_t row, bits, offset = 0
    for step in range(count // CODE_ROWS):
        bits, mask = mask & (1 << CODE_ROWS) - 1, mask >> CODE_ROWS
        if rows == NULL:
            offset = first + step * CODE_ROWS
        else:
            source = rows + step * CODE_ROWS
        if others != NULL:
            others[0] = append_rows(others[0], source, offset, bits ^ (1 << CODE_ROWS) - 1)
        chosen[0] = append_rows(chosen[0], source, offset, bits)
    for i in range(count - count % CODE_ROWS, count):
        chosen[0][0] = row = first + i if rows == NULL else rows[i]
        chosen[0] += mask & 1
        if others != NULL:
            others[0][0] = row
            others[0] += ~mask & 1
        mask >>= 1
