"""A hash table that assigns codes to strings in order of first occurrence.

A string's key is its length and its first 32 bytes, zero-padded, so that short strings are hashed
and compared without a branch on their length. The table uses open addressing and stays at most a
quarter full. It points into the caller's buffers, which must outlive it.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy, memset

cdef enum:
    KEY_BYTES = 32
    RECENT_BITS = 11

cdef struct StringEntry:
    uint64_t key[4]
    uint64_t hash
    int64_t length
    const char* text

cdef struct StringTable:
    StringEntry* entries
    int32_t* slots  # a code plus one, or 0 if free
    int64_t count
    int bits
    int32_t recent[1 << RECENT_BITS]  # by a cheap hash, the code last seen with it
    uint8_t masks[64]  # the KEY_BYTES from index KEY_BYTES - n keep a key's first n bytes


cdef inline int resize_string_table(StringTable* table, int bits) noexcept nogil:
    cdef size_t n_slots = (<size_t>1) << bits, slot
    cdef size_t byte_count = n_slots // 4 * sizeof(StringEntry)
    cdef StringEntry* entries = <StringEntry*>realloc(table.entries, byte_count)
    cdef int64_t code
    if entries == NULL:
        return -1
    free(table.slots)
    table.entries, table.bits = entries, bits
    table.slots = <int32_t*>calloc(n_slots, sizeof(int32_t))
    if table.slots == NULL:
        return -1
    for code in range(table.count):
        slot = entries[code].hash >> (64 - bits)
        while table.slots[slot]:
            slot = (slot + 1) & (n_slots - 1)
        table.slots[slot] = <int32_t>(code + 1)
    return 0


cdef inline int open_string_table(StringTable* table) noexcept nogil:
    """Start an empty table; -1 when memory runs out. Always follow with `close_string_table`."""
    memset(table, 0, sizeof(StringTable))
    memset(table.masks, 0xFF, KEY_BYTES)
    if resize_string_table(table, 10) < 0:
        return -1
    # Every entry of `recent` points here at first, so this must match no string.
    memset(table.entries, 0xFF, sizeof(StringEntry))
    return 0


cdef inline void close_string_table(StringTable* table) noexcept nogil:
    free(table.entries)
    free(table.slots)


cdef inline uint64_t load_word(const void* address) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, address, 8)
    return word


cdef inline uint64_t multiply_hash(uint64_t state) noexcept nogil:
    return state * <uint64_t>0x9E3779B97F4A7C15ULL


cdef inline uint64_t mix_hash(uint64_t state) noexcept nogil:
    return multiply_hash(state ^ (state >> 32))


cdef inline int32_t find_or_insert(
    StringTable* table, const char* text, int64_t length, const char* buffer_end
) noexcept nogil:
    """The string's code, inserted if it is absent; -1 when memory runs out."""
    cdef char padded[KEY_BYTES]
    cdef const char* head = text
    cdef int64_t key_length = min(length, <int64_t>KEY_BYTES), i = KEY_BYTES
    cdef const uint8_t* mask = &table.masks[KEY_BYTES - key_length]
    cdef uint64_t a, b, c, d, hash
    cdef size_t slot
    cdef StringEntry* entry
    if buffer_end - text < KEY_BYTES:
        memset(padded, 0, KEY_BYTES)
        if key_length:
            memcpy(padded, text, key_length)
        head = padded
    a = load_word(head) & load_word(mask)
    b = load_word(head + 8) & load_word(mask + 8)
    c = load_word(head + 16) & load_word(mask + 16)
    d = load_word(head + 24) & load_word(mask + 24)
    hash = mix_hash(a + length) + mix_hash(mix_hash(c) + b) + d
    while i < length:
        hash = mix_hash(hash) + load_word(text + min(i, length - 8))
        i += 8
    hash = mix_hash(hash)
    slot = hash >> (64 - table.bits)
    while table.slots[slot]:
        entry = &table.entries[table.slots[slot] - 1]
        if (
            entry.key[0] == a and entry.key[1] == b and entry.key[2] == c and entry.key[3] == d
            and entry.length == length
            and (length <= KEY_BYTES or memcmp(entry.text, text, length) == 0)
        ):
            return table.slots[slot] - 1
        slot = (slot + 1) & (((<size_t>1) << table.bits) - 1)
    entry = &table.entries[table.count]
    entry.key[0], entry.key[1], entry.key[2], entry.key[3] = a, b, c, d
    entry.hash, entry.length, entry.text = hash, length, text
    table.count += 1
    table.slots[slot] = <int32_t>table.count
    if table.count == (<int64_t>1) << (table.bits - 2):
        if resize_string_table(table, table.bits + 1) < 0:
            return -1
    return <int32_t>(table.count - 1)


cdef inline int32_t get_string_code(
    StringTable* table, const char* text, int64_t length, const char* buffer_end
) noexcept nogil:
    """As `find_or_insert`, after a lookup in the cache `recent` (5 ns per hit instead of 9)."""
    cdef const uint8_t* mask
    cdef const StringEntry* entry
    cdef int32_t* cached_code
    cdef uint64_t a, b
    if length > KEY_BYTES or buffer_end - text < KEY_BYTES:
        return find_or_insert(table, text, length, buffer_end)
    mask = &table.masks[KEY_BYTES - length]
    a = load_word(text) & load_word(mask)
    b = load_word(text + 8) & load_word(mask + 8)
    cached_code = &table.recent[multiply_hash(a + 9 * b + length) >> (64 - RECENT_BITS)]
    entry = &table.entries[cached_code[0]]
    if (
        (entry.key[0] ^ a) | (entry.key[1] ^ b) | <uint64_t>(entry.length ^ length)
        | (entry.key[2] ^ (load_word(text + 16) & load_word(mask + 16)))
        | (entry.key[3] ^ (load_word(text + 24) & load_word(mask + 24)))
    ):
        cached_code[0] = find_or_insert(table, text, length, buffer_end)
    return cached_code[0]
