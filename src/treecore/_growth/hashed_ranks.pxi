# Rank the few distinct values of a column, which a hash table collects.

cdef int _start_ranks(FeatureQuantizer* quantizer, int limit) except -1 nogil:
    cdef int bits = 8
    while 1 << bits < 3 * limit:
        bits += 1
    quantizer.seen = <uint64_t*>reserve_buffer(
        &quantizer.memory, (limit + 1) * sizeof(uint64_t) + (2 << bits)
    )
    quantizer.seen[0], quantizer.slots = <uint64_t>1 << 63, <uint16_t*>(quantizer.seen + limit + 1)
    memset(quantizer.slots, 0, 2 << bits)
    quantizer.method, quantizer.limit = RANKS, limit
    quantizer.shift, quantizer.n_seen = 64 - bits, 0
    return 0


cdef inline bint _lookup_ranks(
    FeatureQuantizer* quantizer, const double* values, Py_ssize_t count, int16_t* codes,
    Py_ssize_t stride,
) noexcept nogil:
    """Write each value's index among those seen; return False if there are too many."""
    cdef uint16_t* slots = quantizer.slots
    cdef uint64_t* seen = quantizer.seen
    cdef int shift = quantizer.shift
    cdef uint64_t bits = 0, slot
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(&bits, &values[i], 8)
        slot = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL >> shift
        while seen[slots[slot]] != bits:
            if slots[slot]:
                slot = (slot + 1) & (~<uint64_t>0 >> shift)
            elif quantizer.n_seen == quantizer.limit:
                return False
            else:
                quantizer.n_seen += 1
                slots[slot], seen[quantizer.n_seen] = quantizer.n_seen, bits
        codes[i * stride] = <int16_t>slots[slot]
    return True


cdef int _assign_ranks(
    QuantizedData* data, Py_ssize_t first, FeatureQuantizer* quantizers, int count,
    Buffer* sort_buffer,
) except -1 nogil:
    """Turn the indices that `_lookup_ranks` wrote into ranks."""
    cdef int[TILE_COLUMNS] ranked
    cdef int j, n_ranked = 0
    for j in range(count):
        if quantizers[j].method == RANKS:
            _sort_seen(&quantizers[j], &data.columns[first + j], sort_buffer)
            quantizers[j].method = DONE
            ranked[n_ranked] = j
            n_ranked += 1
    cdef Py_ssize_t i, start = 0, n_rows = data.X.n_rows, stride = data.X.n_columns
    cdef int16_t* codes
    cdef const int16_t* ranks
    while n_ranked and start < n_rows:
        for j in range(n_ranked):
            codes = data.codes + start * stride + first + ranked[j]
            ranks = <const int16_t*>quantizers[ranked[j]].slots
            for i in range(min(n_rows - start, <Py_ssize_t>TILE_ROWS)):
                codes[i * stride] = ranks[<uint16_t>codes[i * stride]]
        start += TILE_ROWS
    return 0


cdef int _sort_seen(
    FeatureQuantizer* quantizer, QuantizedColumn* column, Buffer* sort_buffer
) except -1 nogil:
    """Store the column's distinct values in order, and reuse `slots` for each one's rank."""
    cdef SortEntry* items = <SortEntry*>reserve_buffer(
        sort_buffer, 2 * quantizer.n_seen * sizeof(SortEntry)
    )
    cdef int i, count = 0
    cdef double x = 0
    for i in range(1, quantizer.n_seen + 1):
        memcpy(&x, &quantizer.seen[i], 8)
        items[count] = SortEntry(encode_sort_key(x), i, 0)
        quantizer.slots[i] = MISSING_CODE
        count += x == x
    sort_entries(items, items + count, count)
    column.values = <double*>malloc((count + 1) * sizeof(double))
    if column.values == NULL:
        with gil:
            raise MemoryError
    column.n_codes, column.mode_code = count, MISSING_CODE
    for i in range(count):
        column.values[i] = decode_sort_key(items[i].key)
        quantizer.slots[items[i].index] = <uint16_t>(FIRST_CODE + i)
        if column.values[i] == column.mode_value:
            column.mode_code = FIRST_CODE + i
    return 0
