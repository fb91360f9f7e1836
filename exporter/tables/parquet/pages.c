/* An Arrow record batch to the column chunks of one Parquet row group.
 *
 * Arrow's own writer spends ten nanoseconds or more on every value, even of a constant column,
 * which made it the largest cost of an export. encoder.py supplies compression and the footer, and
 * arrow_writer.py writes the same tables with Arrow's writer, as the test oracle.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "this is for little-endian machines; Arrow's writer serves the others"
#endif

#include "encodings.h"

/* The start of ArrowArray, in Arrow's C data interface. */
typedef struct Exported {
    int64_t length, null_count, offset, buffer_count, child_count;
    const void **buffers;
    struct Exported **children, *dictionary;
} Exported;

enum { NO_STATISTICS, NULL_COUNT, EXTREMES };

typedef struct {
    const uint64_t *picks; /* of the batch's rows; NULL for all, in their order */
    size_t count;
} Rows;

typedef struct {
    int encoding, bits, is_unsigned, is_nullable, is_list, statistics;
    const char *metadata; /* fields 1 to 3 of ColumnMetaData */
    Py_ssize_t metadata_size;
    Rows rows;
    size_t first, most_values;
    bool is_blank;        /* NULL throughout, as half of a profile's columns are */
    const void *validity; /* NULL if every row is valid. It and the offsets are counted from `first` */
    const int32_t *list_offsets;
    const Exported *items; /* of a list, or else the column itself */
} Array;

typedef struct {
    uint8_t *data, *data_end, *dictionary, *dictionary_end;
    size_t levels, entries, nulls;
    bool has_extremes;
    int64_t least, greatest;
} Pages;

static const char NO_MEMORY[] = "out of memory";

/* ---- Arrays ---- */

static inline bool bit_at(const void *bitmap, size_t at) {
    return ((const uint8_t *)bitmap)[at / 8] >> at % 8 & 1;
}

#define WIDEN(value) \
    for (size_t i = 0; i < count; i++) { \
        const size_t at = first + (picks ? picks[i] : i); \
        out[i] = (uint64_t)(value); \
    }

static inline void widen(const Array *array, size_t first, const uint64_t *picks, size_t count, uint64_t *out) {
    const void *values = array->items->buffers[1];
    switch (array->bits) {
    case 1: WIDEN(bit_at(values, at)) break;
    case 8: WIDEN(((const int8_t *)values)[at]) break;
    case 32: WIDEN(((const int32_t *)values)[at]) break;
    default: WIDEN(((const uint64_t *)values)[at])
    }
}

/* Where the validity and the offsets have the row group's i-th row. */
static inline size_t place_of(const Array *array, size_t i) {
    return array->first + (array->rows.picks ? array->rows.picks[i] : i);
}

/* Points `array` at a column's buffers. Returns what is wrong with it, or NULL. */
static const char *attach(Array *array, const Exported *column) {
    if (column->child_count != array->is_list) return "a column is not of its declared type";
    const Exported *items = array->items = array->is_list ? column->children[0] : column;
    if (column->buffer_count != 2 || items->buffer_count != 2 ||
        (array->encoding == RLE_DICTIONARY) != (items->dictionary != NULL))
        return "a column is not of its declared type";
    array->first = (size_t)column->offset;
    array->validity = column->null_count ? column->buffers[0] : NULL;
    array->is_blank = column->null_count == column->length;
    array->most_values = array->rows.count;
    const int32_t *offsets = array->list_offsets = array->is_list ? column->buffers[1] : NULL;
    for (size_t i = 0; offsets && i < array->rows.count; i++) {
        const int32_t start = offsets[place_of(array, i)], end = offsets[place_of(array, i) + 1];
        if (start > end) return "the list offsets do not rise";
        if (start < 0 || end > items->length) return "the list offsets leave its items";
        for (int32_t at = start; items->null_count && items->buffers[0] && at < end; at++)
            if (!bit_at(items->buffers[0], (size_t)(items->offset + at))) return "a list holds a NULL";
        array->most_values += (size_t)(end - start);
    }
    return NULL;
}

/* These two write the levels, put the values that are not NULL in `values`, and return how many they are. */
static size_t gather_lists(const Array *array, uint64_t *values, uint64_t *defined, uint64_t *repeated, Pages *pages) {
    const int32_t *offsets = array->list_offsets;
    size_t count = 0, levels = 0;
    for (size_t row = 0; row < array->rows.count; row++) {
        const size_t at = place_of(array, row);
        const bool is_valid = !array->validity || bit_at(array->validity, at);
        const size_t size = is_valid ? (size_t)(offsets[at + 1] - offsets[at]) : 0;
        widen(array, (size_t)(array->items->offset + offsets[at]), NULL, size, values + count);
        count += size;
        pages->nulls += !is_valid;
        for (size_t i = 0; i == 0 || i < size; i++, levels++) {
            repeated[levels] = i > 0;
            defined[levels] = (uint64_t)(array->is_nullable && is_valid) + (size > 0);
        }
    }
    pages->data_end = put_levels(pages->data_end, repeated, levels, 1);
    pages->data_end = put_levels(pages->data_end, defined, levels, 1 + array->is_nullable);
    pages->levels = levels;
    return count;
}

static size_t gather(const Array *array, uint64_t *values, uint64_t *defined, Pages *pages) {
    const size_t rows = pages->levels = array->rows.count;
    size_t count = array->is_blank ? 0 : rows;
    widen(array, array->first, array->rows.picks, count, values);
    if (count && array->validity) {
        count = 0;
        for (size_t row = 0; row < rows; row++) {
            values[count] = values[row];
            count += defined[row] = bit_at(array->validity, place_of(array, row));
        }
    }
    pages->nulls = rows - count;
    if (array->is_nullable)
        pages->data_end = count && pages->nulls ? put_levels(pages->data_end, defined, rows, 1)
                                                : put_one_level(pages->data_end, count > 0, rows);
    return count;
}

/* Keeps only the entries that these rows use, since a batch's dictionary covers all its devices. */
static const char *put_dictionary(const Array *array, uint64_t *indices, size_t count, Pages *pages) {
    const Exported *dictionary = array->items->dictionary;
    const size_t known = (size_t)dictionary->length;
    const bool is_text = dictionary->buffer_count == 3; /* or else its entries have 8 bytes */
    const int32_t *offsets = known && is_text ? (const int32_t *)dictionary->buffers[1] + dictionary->offset : NULL;
    const size_t text_size = offsets ? (size_t)(offsets[known] - offsets[0]) : 4 * known;
    uint32_t *numbers = calloc(known + 1, 4); /* 1 + an entry's place in the page, once it has one */
    uint8_t *out = pages->dictionary = malloc(text_size + 4 * known + 1);
    const char *error = numbers && out ? NULL : NO_MEMORY;
    for (size_t i = 0; !error && i < count; i++) {
        const size_t entry = indices[i];
        if (entry >= known) {
            error = "an index is outside its dictionary";
            break;
        }
        if (!numbers[entry] && is_text) {
            const uint32_t size = (uint32_t)(offsets[entry + 1] - offsets[entry]);
            memcpy(out, &size, 4);
            if (size) memcpy(out + 4, (const uint8_t *)dictionary->buffers[2] + offsets[entry], size);
            out += 4 + size;
        } else if (!numbers[entry]) {
            out = (uint8_t *)memcpy(out, (const int64_t *)dictionary->buffers[1] + dictionary->offset + entry, 8) + 8;
        }
        if (!numbers[entry]) numbers[entry] = (uint32_t)++pages->entries;
        indices[i] = numbers[entry] - 1;
    }
    free(numbers);
    pages->dictionary_end = out;
    const int bits = pages->entries > 1 ? bits_for(pages->entries - 1) : 1;
    *pages->data_end = (uint8_t)bits;
    if (!error) pages->data_end = put_runs(pages->data_end + 1, indices, count, bits);
    return error;
}

static void find_extremes(const int64_t *values, size_t count, Pages *pages) {
    int64_t least = INT64_MAX, greatest = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        least = values[i] < least ? values[i] : least;
        greatest = values[i] > greatest ? values[i] : greatest;
    }
    pages->has_extremes = count > 0;
    pages->least = least;
    pages->greatest = greatest;
}

/* The pages of all columns wait together for the GIL, so they give back the room that they did not need. */
static void trim(uint8_t **start, uint8_t **end) {
    const size_t size = (size_t)(*end - *start);
    uint8_t *trimmed = realloc(*start, size + 1);
    if (trimmed) *end = (*start = trimmed) + size;
}

/* Returns an error, or NULL. */
static const char *encode_array(Array *array, const Exported *column, Pages *pages) {
    const char *error = attach(array, column);
    if (error) return error;
    const size_t most = array->most_values;
    uint64_t *values = malloc((most + 1) * 3 * 8);
    /* A value takes at most 9 bytes, and its levels and its share of the headers less than 4. */
    if ((pages->data = pages->data_end = malloc(most * 13 + 2048)) && values) {
        const size_t count = array->is_list ? gather_lists(array, values, values + most, values + 2 * most, pages)
                                            : gather(array, values, values + most, pages);
        if (array->statistics == EXTREMES) find_extremes((const int64_t *)values, count, pages);
        if (array->bits == 32 && (array->is_unsigned || array->encoding == PLAIN))
            for (size_t i = 0; i < count; i++) values[i] &= UINT32_MAX;
        if (pages->nulls && !array->is_nullable)
            error = "a column that is not nullable holds a NULL";
        else if (array->encoding == RLE_DICTIONARY)
            error = put_dictionary(array, values, count, pages);
        else if (array->encoding == DELTA_BINARY_PACKED)
            pages->data_end = put_deltas(pages->data_end, values, count, array->is_unsigned ? 64 : array->bits);
        else if (array->is_unsigned)
            pages->data_end = put_decimals(pages->data_end, values, count);
        else {
            put_packed(pages->data_end, values, count, array->bits);
            pages->data_end += (count * (size_t)array->bits + 7) / 8;
        }
    } else {
        error = NO_MEMORY;
    }
    free(values);
    if (!error) trim(&pages->data, &pages->data_end);
    if (!error && pages->dictionary) trim(&pages->dictionary, &pages->dictionary_end);
    return error;
}

/* ---- Thrift's compact protocol. Field ids are those of parquet.thrift. ---- */

enum { I32 = 5, I64 = 6, BINARY = 8, STRUCT = 12 };
enum { DATA_PAGE = 0, DICTIONARY_PAGE = 2, ZSTD = 6 };

/* `step` is how far the field's id lies above that of the one before. */
static uint8_t *put_field(uint8_t *out, int step, int type) {
    *out = (uint8_t)(step << 4 | type);
    return out + 1;
}

static uint8_t *put_number(uint8_t *out, int step, int type, size_t value) {
    return put_zigzag(put_field(out, step, type), (int64_t)value);
}

static uint8_t *put_binary(uint8_t *out, int step, const void *data, size_t size) {
    out = put_varint(put_field(out, step, BINARY), size);
    return (uint8_t *)memcpy(out, data, size) + size;
}

static uint8_t *put_stop(uint8_t *out) { return put_field(out, 0, 0); }

static uint8_t *put_page_header(uint8_t *out, int kind, size_t size, size_t stored, size_t values, int encoding) {
    out = put_number(put_number(put_number(out, 1, I32, (size_t)kind), 1, I32, size), 1, I32, stored);
    out = put_field(out, kind == DATA_PAGE ? 2 : 4, STRUCT);
    out = put_number(put_number(out, 1, I32, values), 1, I32, (size_t)encoding);
    if (kind == DATA_PAGE) out = put_number(put_number(out, 1, I32, RLE), 1, I32, RLE);
    return put_stop(put_stop(out));
}

/* Text is bounded only where it is constant. */
static uint8_t *put_statistics(uint8_t *out, const Pages *pages) {
    out = put_number(out, 3, I64, pages->nulls);
    if (pages->entries == 1) {
        const uint8_t *text = pages->dictionary + 4;
        const size_t size = (size_t)(pages->dictionary_end - text);
        out = put_binary(put_binary(out, 2, text, size), 1, text, size);
    } else if (pages->has_extremes) {
        out = put_binary(put_binary(out, 2, &pages->greatest, 8), 1, &pages->least, 8);
    }
    return put_stop(out);
}

/* ---- Python ---- */

typedef struct {
    PyObject *compress, *parts, *chunks;
    size_t offset;     /* in the file */
    size_t plain_size; /* of what has been written, before compression */
} Output;

static bool append(PyObject *list, const uint8_t *start, const uint8_t *end) {
    PyObject *item = PyBytes_FromStringAndSize((const char *)start, end - start);
    const bool ok = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return ok;
}

/* Even a tiny page is compressed, for the sake of zstd's checksum. */
static bool write_page(Output *o, int kind, const uint8_t *page, const uint8_t *end, size_t values, int encoding) {
    PyObject *stored = PyObject_CallFunction(o->compress, "y#", page, (Py_ssize_t)(end - page));
    const Py_ssize_t stored_size = stored ? PyBytes_Size(stored) : -1;
    bool ok = stored_size >= 0;
    if (ok) {
        uint8_t header[64];
        const size_t size = (size_t)(end - page);
        const uint8_t *header_end = put_page_header(header, kind, size, (size_t)stored_size, values, encoding);
        ok = append(o->parts, header, header_end) && PyList_Append(o->parts, stored) == 0;
        o->offset += (size_t)(header_end - header + stored_size);
        o->plain_size += (size_t)(header_end - header) + size;
    }
    Py_XDECREF(stored);
    return ok;
}

static bool write_chunk(Output *o, const Array *array, const Pages *p) {
    const Output before = *o;
    if (p->dictionary && !write_page(o, DICTIONARY_PAGE, p->dictionary, p->dictionary_end, p->entries, PLAIN))
        return false;
    const size_t data_offset = o->offset, text_size = p->entries == 1 ? (size_t)(p->dictionary_end - p->dictionary) : 0;
    if (!write_page(o, DATA_PAGE, p->data, p->data_end, p->levels, array->encoding)) return false;
    uint8_t *chunk = malloc((size_t)array->metadata_size + 2 * text_size + 160), *out;
    if (!chunk) return PyErr_NoMemory(), false;
    out = put_field(put_number(chunk, 2, I64, 0), 1, STRUCT);
    out = (uint8_t *)memcpy(out, array->metadata, (size_t)array->metadata_size) + array->metadata_size;
    out = put_number(put_number(out, 1, I32, ZSTD), 1, I64, p->levels);
    out = put_number(put_number(out, 1, I64, o->plain_size - before.plain_size), 1, I64, o->offset - before.offset);
    out = put_number(out, 2, I64, data_offset);
    if (p->dictionary) out = put_number(out, 2, I64, before.offset);
    if (array->statistics) out = put_statistics(put_field(out, p->dictionary ? 1 : 3, STRUCT), p);
    const bool ok = append(o->chunks, chunk, put_stop(put_stop(out)));
    free(chunk);
    return ok;
}

static bool write_columns(Output *o, const Exported *batch, Rows rows, PyObject *columns, Array *arrays, Pages *pages) {
    const size_t count = (size_t)batch->child_count;
    for (size_t i = 0; i < count; i++) {
        Array *a = &arrays[i];
        a->rows = rows;
        if (!PyArg_ParseTuple(PyTuple_GetItem(columns, (Py_ssize_t)i), "iipppiy#", &a->encoding, &a->bits,
                              &a->is_unsigned, &a->is_nullable, &a->is_list, &a->statistics, &a->metadata,
                              &a->metadata_size))
            return false;
    }
    const char *error = NULL;
    size_t at = 0;
    Py_BEGIN_ALLOW_THREADS
    for (; at < count && !error; at++) error = encode_array(&arrays[at], batch->children[at], &pages[at]);
    Py_END_ALLOW_THREADS
    if (error) {
        PyErr_Format(error == NO_MEMORY ? PyExc_MemoryError : PyExc_ValueError, "column %zu: %s", at - 1, error);
        return false;
    }
    for (size_t i = 0; i < count; i++)
        if (!write_chunk(o, &arrays[i], &pages[i])) return false;
    return true;
}

static PyObject *write_row_group(Output o, PyObject *capsule, const Py_buffer *picks, PyObject *columns) {
    PyObject *result = NULL;
    const Exported *batch = PyCapsule_GetPointer(capsule, "arrow_array");
    if (!batch) return NULL;
    if (batch->offset || batch->child_count != PyTuple_Size(columns))
        return PyErr_Format(PyExc_ValueError, "the batch does not have these columns");
    const Rows rows = {picks->buf, (size_t)(picks->buf ? picks->len / 8 : batch->length)};
    for (size_t i = 0; rows.picks && i < rows.count; i++)
        if (rows.picks[i] >= (uint64_t)batch->length)
            return PyErr_Format(PyExc_ValueError, "the batch does not have these rows");
    const size_t count = (size_t)batch->child_count;
    Array *arrays = calloc(count + 1, sizeof *arrays);
    Pages *pages = calloc(count + 1, sizeof *pages);
    if (!arrays || !pages)
        PyErr_NoMemory();
    else if ((o.chunks = PyList_New(0)) && write_columns(&o, batch, rows, columns, arrays, pages))
        result = Py_BuildValue("Onn", o.chunks, (Py_ssize_t)o.plain_size, (Py_ssize_t)o.offset);
    for (size_t i = 0; pages && i < count; i++) {
        free(pages[i].data);
        free(pages[i].dictionary);
    }
    free(arrays);
    free(pages);
    Py_XDECREF(o.chunks);
    return result;
}

static PyObject *encode(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule, *columns;
    Py_buffer picks;
    Output o = {0};
    Py_ssize_t offset;
    if (!PyArg_ParseTuple(args, "Oz*O!OO!n", &capsule, &picks, &PyTuple_Type, &columns, &o.compress, &PyList_Type,
                          &o.parts, &offset))
        return NULL;
    o.offset = (size_t)offset;
    PyObject *result = write_row_group(o, capsule, &picks, columns);
    PyBuffer_Release(&picks);
    return result;
}

static PyMethodDef methods[] = {
    {"encode", encode, METH_VARARGS, "Encode a record batch as a Parquet row group; see _pages.pyi."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_pages", .m_methods = methods};

PyMODINIT_FUNC PyInit__pages(void) {
    PyObject *created = PyModule_Create(&module);
#ifdef Py_GIL_DISABLED
    if (created) PyUnstable_Module_SetGIL(created, Py_MOD_GIL_NOT_USED); /* calls share no state */
#endif
    return created;
}
