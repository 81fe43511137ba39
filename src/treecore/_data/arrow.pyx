"""Read text and numbers in place from the Arrow C stream of a column or a whole frame.

pandas, polars and pyarrow all keep text in Arrow buffers. Encoding it here is several times as
fast as their own encoders, and avoids a Python object for each column.
"""

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from treecore._data.string_table cimport (
    StringTable, close_string_table, get_string_code, open_string_table,
)

# The next three records are fixed by the Arrow C data and stream interfaces.
cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    void* dictionary
    void (*release)(ArrowSchema*) noexcept
    void* private_data

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void** buffers
    ArrowArray** children
    void* dictionary
    void (*release)(ArrowArray*) noexcept
    void* private_data

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept
    void* get_last_error
    void* release
    void* private_data

cdef struct View:
    int32_t length
    int32_t prefix  # a string of up to INLINE_BYTES starts here instead
    int32_t buffer
    int32_t offset

cdef enum Layout:
    OFFSETS_32
    OFFSETS_64
    VIEWS

cdef enum:
    INLINE_BYTES = 12

LAYOUTS = {"u": OFFSETS_32, "U": OFFSETS_64, "vu": VIEWS}
NUMBER_DTYPES = {
    "c": "i1", "s": "i2", "i": "i4", "l": "i8", "C": "u1", "S": "u2", "I": "u4", "L": "u8",
    "f": "f4", "g": "f8",
}


cdef inline bint is_null(const uint8_t* valid, int64_t i) noexcept nogil:
    return valid != NULL and not (valid[i >> 3] >> (i & 7)) & 1


cdef inline int64_t load_integer(const void* buffer, int64_t i, bint is_64_bit) noexcept nogil:
    """Load element `i`. A buffer that was received over a network may be unaligned."""
    cdef int64_t large = 0
    cdef int32_t small = 0
    if is_64_bit:
        memcpy(&large, <const char*>buffer + 8 * i, 8)
        return large
    memcpy(&small, <const char*>buffer + 4 * i, 4)
    return small


cdef inline int encode_offset_strings(
    StringTable* table, const ArrowArray* array, const uint8_t* valid,
    int64_t first, int64_t stop, int32_t* codes, bint is_64_bit,
) noexcept nogil:
    cdef const void* offsets = array.buffers[1]
    cdef const char* data = <const char*>array.buffers[2]
    cdef const char* end = data + load_integer(offsets, stop, is_64_bit)
    cdef int64_t i, start, length
    cdef int32_t code
    for i in range(first, stop):
        code = -1
        if not is_null(valid, i):
            start = load_integer(offsets, i, is_64_bit)
            length = load_integer(offsets, i + 1, is_64_bit) - start
            code = get_string_code(table, data + start, length, end)
            if code < 0:
                return -1
        codes[i - first] = code
    return 0


cdef int encode_view_strings(
    StringTable* table, const ArrowArray* array, const uint8_t* valid,
    int64_t first, int64_t stop, int32_t* codes,
) noexcept nogil:
    cdef const char* views = <const char*>array.buffers[1]
    cdef const void* buffer_sizes = array.buffers[array.n_buffers - 1]
    cdef View view
    cdef const char* text
    cdef const char* end
    cdef int64_t i
    cdef int32_t code
    for i in range(first, stop):
        code = -1
        if not is_null(valid, i):
            memcpy(&view, views + i * sizeof(View), sizeof(View))
            text, end = views + i * sizeof(View) + sizeof(view.length), views + stop * sizeof(View)
            if view.length > INLINE_BYTES:
                text = <const char*>array.buffers[2 + view.buffer]
                text, end = text + view.offset, text + load_integer(buffer_sizes, view.buffer, True)
            code = get_string_code(table, text, view.length, end)
            if code < 0:
                return -1
        codes[i - first] = code
    return 0


cdef int encode_strings(
    StringTable* table, const ArrowArray* array, int64_t first, int64_t stop, Layout layout,
    int32_t* codes,
) noexcept nogil:
    """Write the codes of rows `first` to `stop`; -1 when memory runs out."""
    cdef const uint8_t* valid = <const uint8_t*>array.buffers[0] if array.null_count else NULL
    if layout == OFFSETS_32:
        return encode_offset_strings(table, array, valid, first, stop, codes, False)
    if layout == OFFSETS_64:
        return encode_offset_strings(table, array, valid, first, stop, codes, True)
    return encode_view_strings(table, array, valid, first, stop, codes)


cdef int encode_selected_strings(
    StringTable* table, const ArrowArray* array, int64_t first, int64_t stop, Layout layout,
    const int64_t* rows, int64_t row_count, int64_t row_offset, int32_t* codes,
) noexcept nogil:
    """As `encode_strings`, for those of ``rows + row_offset`` that lie in `first` to `stop`."""
    cdef int64_t i, row
    for i in range(row_count):
        row = rows[i] + row_offset
        if first <= row < stop and encode_strings(table, array, row, row + 1, layout, &codes[i]):
            return -1
    return 0


cdef class Batch:
    """Owns some consecutive rows of a stream."""

    cdef ArrowArray array
    cdef bint is_frame

    cdef const ArrowArray* get_column(self, Py_ssize_t j) noexcept:
        return self.array.children[j] if self.is_frame else &self.array

    cdef int64_t get_first_row(self, Py_ssize_t j) noexcept:
        return self.array.offset + (self.array.children[j].offset if self.is_frame else 0)

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)


cdef class BufferView:
    """Read-only memory of a batch, which stays alive as long as any array that views it."""

    cdef Batch owner
    cdef const char* start
    cdef Py_ssize_t size

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, <void*>self.start, self.size, 1, flags)


cdef BufferView create_buffer_view(Batch owner, const void* buffer, int64_t start, int64_t stop):
    cdef BufferView part = BufferView.__new__(BufferView)
    part.owner, part.start, part.size = owner, <const char*>buffer + start, stop - start
    return part


cdef str get_plain_format(const ArrowSchema* schema):
    # A dictionary or an extension type has the format of its storage, but another meaning.
    return "" if schema.dictionary or schema.metadata else schema.format.decode()


cdef class ArrowColumns:
    """The columns of anything with ``__arrow_c_stream__``. A series is column 0."""

    cdef list batches, formats
    cdef readonly Py_ssize_t n_rows

    def __cinit__(self, source):
        capsule = source.__arrow_c_stream__()
        cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
            capsule, b"arrow_array_stream"
        )
        cdef ArrowSchema schema
        cdef Batch batch
        cdef bint is_frame
        if stream.get_schema(stream, &schema) != 0:
            raise ValueError("The table's Arrow stream could not be read.")
        try:
            is_frame = <bytes>schema.format == b"+s"
            self.formats = [get_plain_format(schema.children[j]) for j in range(schema.n_children)]
            if not is_frame:
                self.formats = ["" if schema.dictionary else schema.format.decode()]
        finally:
            schema.release(&schema)
        self.batches = []
        while True:
            batch = Batch.__new__(Batch)
            if stream.get_next(stream, &batch.array) != 0:
                raise ValueError("The table's Arrow stream could not be read.")
            if batch.array.release == NULL:
                break
            if batch.array.length:
                batch.is_frame = is_frame
                self.batches.append(batch)
                self.n_rows += batch.array.length

    def is_text(self, size_t j):
        return self.get_format(j) in LAYOUTS

    def get_number_dtype(self, size_t j):
        """The NumPy name of a column's type if it contains plain numbers, else None."""
        return NUMBER_DTYPES.get(self.get_format(j))

    cdef str get_format(self, size_t j):
        if j >= <size_t>len(self.formats):
            raise IndexError(f"The table has no column {j}.")
        return self.formats[j]

    def get_number_buffers(self, size_t j):
        """Per batch: the values' bytes; the validity bits, or None; the first row's bit."""
        cdef int64_t size = int(NUMBER_DTYPES[self.get_format(j)][1]), first, stop
        cdef const ArrowArray* array
        cdef Batch batch
        buffers = []
        for batch in self.batches:
            array, first = batch.get_column(j), batch.get_first_row(j)
            stop, valid = first + batch.array.length, None
            if array.null_count and array.buffers[0] != NULL:
                valid = create_buffer_view(batch, array.buffers[0], first // 8, (stop + 7) // 8)
            values = create_buffer_view(batch, array.buffers[1], first * size, stop * size)
            buffers.append((values, valid, first % 8))
        return buffers

    def factorize(self, size_t j, int32_t[::1] codes, const int64_t[::1] rows=None):
        """Write a code per row, and return the strings by first occurrence.

        Nulls get -1. If `rows` is given, in increasing order, only those rows are read.
        """
        cdef Layout layout = LAYOUTS[self.get_format(j)]
        cdef const ArrowArray* array
        cdef int64_t row_offset = 0, next_offset, first, stop, code, start_index, stop_index = 0
        cdef Batch batch
        cdef StringTable table
        if codes.shape[0] != (self.n_rows if rows is None else rows.shape[0]):
            raise ValueError("codes must have one element for each row that is read.")
        cdef int status = open_string_table(&table)
        try:
            for batch in self.batches:
                array, first = batch.get_column(j), batch.get_first_row(j)
                stop = first + batch.array.length
                next_offset = row_offset + batch.array.length
                if rows is None:
                    with nogil:
                        status = status or encode_strings(
                            &table, array, first, stop, layout, &codes[row_offset]
                        )
                else:
                    start_index = stop_index
                    while stop_index < rows.shape[0] and rows[stop_index] < next_offset:
                        stop_index += 1
                    if start_index < stop_index:
                        status = status or encode_selected_strings(
                            &table, array, first, stop, layout, &rows[start_index],
                            stop_index - start_index, first - row_offset, &codes[start_index],
                        )
                row_offset = next_offset
            if status:
                raise MemoryError("There is not enough memory for the categories of a text column.")
            return [
                table.entries[code].text[:table.entries[code].length].decode("utf-8")
                if table.entries[code].length else ""
                for code in range(table.count)
            ]
        finally:
            close_string_table(&table)
