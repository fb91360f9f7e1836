/* One Arrow array to the pages of one Parquet column chunk, before compression.
 *
 * Arrow's own writer spends ten nanoseconds or more on every value, even of a constant column,
 * which made it the largest cost of an export. native.py adds compression and the footer, and
 * library.py writes the same tables with Arrow's writer, as the test oracle.
 */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "this is for little-endian machines; Arrow's writer serves the others"
#endif

enum { PLAIN = 0, DELTA_BINARY_PACKED = 5, RLE_DICTIONARY = 8 }; /* Parquet's numbers */
enum { BLOCK = 128, MINIBLOCK = 32, SHORTEST_RUN = 16 };

/* An array as Arrow lays it out. A buffer that it lacks has a NULL `buf`. */
typedef struct {
    int encoding, bits, is_nullable;
    Py_ssize_t first, rows;
    Py_buffer validity, list_offsets; /* counted from `first` */
    Py_buffer values;                 /* of a list, counted from `first_value` */
    Py_ssize_t first_value;
    Py_buffer text_offsets, text; /* the dictionary */
} Array;

typedef struct {
    uint8_t *data, *data_end, *dictionary, *dictionary_end;
    size_t levels, entries;
} Pages;

/* ---- Parquet's encodings. Each returns the end of what it wrote, and may touch 8 bytes more. ---- */

static uint8_t *put_varint(uint8_t *out, uint64_t value) {
    for (; value > 0x7F; value >>= 7) *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

static uint8_t *put_zigzag(uint8_t *out, int64_t value) {
    return put_varint(out, (uint64_t)value << 1 ^ (uint64_t)(value >> 63));
}

static int bits_for(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

/* Packs `count` values, and then zeros up to a multiple of eight. */
static uint8_t *put_packed(uint8_t *out, const uint64_t *values, size_t count, int bits) {
    uint8_t *end = out + (count + 7) / 8 * (size_t)bits;
    uint64_t word = 0;
    int used = 0;
    for (size_t i = 0; i < count; i++) {
        word |= values[i] << used;
        if ((used += bits) >= 64) {
            memcpy(out, &word, 8);
            out += 8;
            used -= 64;
            word = used ? values[i] >> (bits - used) : 0;
        }
    }
    for (; out < end; out += 8, word = 0) memcpy(out, &word, 8);
    return end;
}

/* The hybrid of runs and bit packing, for levels and dictionary indices. */
static uint8_t *put_runs(uint8_t *out, const uint64_t *values, size_t count, int bits) {
    for (size_t packed_from = 0, at = 0; packed_from < count;) {
        size_t run = at < count;
        while (at + run < count && values[at + run] == values[at]) run++;
        if (at < count && run < SHORTEST_RUN) {
            at = at + 8 < count ? at + 8 : count; /* packed values come in eights */
            continue;
        }
        if (at > packed_from) {
            out = put_varint(out, (at - packed_from + 7) / 8 << 1 | 1);
            out = put_packed(out, values + packed_from, at - packed_from, bits);
        }
        if (run) {
            memcpy(out = put_varint(out, run << 1), &values[at], 8);
            out += (bits + 7) / 8;
        }
        packed_from = at += run;
    }
    return out;
}

/* With no `levels`, all are 1. */
static uint8_t *put_levels(uint8_t *out, const uint64_t *levels, size_t count, int bits) {
    uint8_t *end = levels ? put_runs(out + 4, levels, count, bits)
                          : put_varint(put_varint(out + 4, count << 1), 1);
    const uint32_t size = (uint32_t)(end - out - 4);
    memcpy(out, &size, 4);
    return end;
}

/* Differences wrap at the column's width, which keeps unsigned and extreme values exact. */
static uint8_t *put_deltas(uint8_t *out, const uint64_t *values, size_t count, int bits) {
    out = put_varint(put_varint(put_varint(out, BLOCK), BLOCK / MINIBLOCK), count);
    out = put_zigzag(out, count ? (int64_t)values[0] : 0);
    for (size_t at = 1; at < count; at += BLOCK) {
        const size_t size = count - at < BLOCK ? count - at : BLOCK;
        const uint64_t *block = values + at;
        if (!memcmp(block, block - 1, size * 8)) { /* constant: a delta of 0 and four widths of 0 */
            out = (uint8_t *)memset(out, 0, 5) + 5;
            continue;
        }
        uint64_t deltas[BLOCK];
        int64_t least = INT64_MAX;
        for (size_t i = 0; i < size; i++) {
            const uint64_t delta = block[i] - (block - 1)[i];
            const int64_t wrapped = bits == 32 ? (int32_t)delta : (int64_t)delta;
            least = wrapped < least ? wrapped : least;
            deltas[i] = (uint64_t)wrapped;
        }
        for (size_t i = size; i < BLOCK; i++) deltas[i] = (uint64_t)least;
        uint8_t *widths = put_zigzag(out, least);
        out = widths + BLOCK / MINIBLOCK;
        for (uint64_t *mini = deltas; mini < deltas + BLOCK; mini += MINIBLOCK, widths++) {
            uint64_t any = 0;
            for (size_t i = 0; i < MINIBLOCK; i++) any |= mini[i] -= (uint64_t)least;
            if ((*widths = (uint8_t)bits_for(any))) out = put_packed(out, mini, MINIBLOCK, *widths);
        }
    }
    return out;
}

/* ---- Arrays ---- */

static inline bool bit_at(const void *bitmap, size_t at) {
    return ((const uint8_t *)bitmap)[at / 8] >> at % 8 & 1;
}

static inline void widen(const Array *array, size_t first, size_t count, uint64_t *out) {
    const void *values = array->values.buf;
    switch (array->bits) {
    case 1: for (size_t i = 0; i < count; i++) out[i] = bit_at(values, first + i); break;
    case 8: for (size_t i = 0; i < count; i++) out[i] = ((const uint8_t *)values)[first + i]; break;
    case 32: for (size_t i = 0; i < count; i++) out[i] = (uint64_t)((const int32_t *)values)[first + i]; break;
    default: for (size_t i = 0; i < count; i++) out[i] = ((const uint64_t *)values)[first + i];
    }
}

/* Writes the levels, puts the values that are not NULL in `values`, and returns how many they are. */
static size_t gather(const Array *array, uint64_t *values, uint64_t *defined, uint64_t *repeated,
                     Pages *pages) {
    const size_t first = (size_t)array->first, rows = (size_t)array->rows;
    const int32_t *offsets = array->list_offsets.buf;
    const void *validity = array->validity.buf;
    size_t count = 0, levels = 0;
    if (offsets) {
        for (size_t row = first; row < first + rows; row++) {
            const bool is_valid = !validity || bit_at(validity, row);
            const size_t size = is_valid ? (size_t)(offsets[row + 1] - offsets[row]) : 0;
            widen(array, (size_t)(array->first_value + offsets[row]), size, values + count);
            count += size;
            for (size_t i = 0; i == 0 || i < size; i++, levels++) {
                repeated[levels] = i > 0;
                defined[levels] = (uint64_t)(array->is_nullable && is_valid) + (size > 0);
            }
        }
        pages->data_end = put_levels(pages->data_end, repeated, levels, 1);
        pages->data_end = put_levels(pages->data_end, defined, levels, 1 + array->is_nullable);
    } else {
        widen(array, first, count = levels = rows, values);
        if (validity) {
            count = 0;
            for (size_t row = 0; row < rows; row++) {
                values[count] = values[row];
                count += defined[row] = bit_at(validity, first + row);
            }
        }
        if (array->is_nullable)
            pages->data_end = put_levels(pages->data_end, validity ? defined : NULL, rows, 1);
    }
    pages->levels = levels;
    return count;
}

/* Keeps only the entries that these rows use, since a batch's dictionary covers all its devices. */
static bool put_dictionary(const Array *array, uint64_t *indices, size_t count, Pages *pages) {
    const int32_t *offsets = array->text_offsets.buf;
    const size_t known = (size_t)array->text_offsets.len / 4;
    uint32_t *numbers = calloc(known + 1, 4); /* 1 + an entry's place in the page, once it has one */
    uint8_t *out = pages->dictionary = malloc((size_t)array->text.len + 4 * known + 1);
    for (size_t i = 0; numbers && out && i < count; i++) {
        const size_t entry = indices[i];
        if (!numbers[entry]) {
            const uint32_t size = (uint32_t)(offsets[entry + 1] - offsets[entry]);
            memcpy(out, &size, 4);
            if (size) memcpy(out + 4, (const uint8_t *)array->text.buf + offsets[entry], size);
            out += 4 + size;
            numbers[entry] = (uint32_t)++pages->entries;
        }
        indices[i] = numbers[entry] - 1;
    }
    const bool ok = numbers && out;
    free(numbers);
    pages->dictionary_end = out;
    const int bits = pages->entries > 1 ? bits_for(pages->entries - 1) : 1;
    *pages->data_end = (uint8_t)bits;
    if (ok) pages->data_end = put_runs(pages->data_end + 1, indices, count, bits);
    return ok;
}

static bool encode_array(const Array *array, Pages *pages) {
    const int32_t *offsets = array->list_offsets.buf;
    size_t most = (size_t)array->rows;
    if (offsets) most += (size_t)(offsets[array->first + array->rows] - offsets[array->first]);
    uint64_t *values = malloc((most + 1) * 3 * 8);
    /* A value takes at most 8 bytes, and its levels and its share of the headers less than 4. */
    bool ok = (pages->data = pages->data_end = malloc(most * 12 + 2048)) && values;
    if (ok) {
        const size_t count = gather(array, values, values + most, values + 2 * most, pages);
        if (array->encoding == RLE_DICTIONARY)
            ok = put_dictionary(array, values, count, pages);
        else if (array->encoding == DELTA_BINARY_PACKED)
            pages->data_end = put_deltas(pages->data_end, values, count, array->bits);
        else {
            put_packed(pages->data_end, values, count, array->bits);
            pages->data_end += (count * (size_t)array->bits + 7) / 8;
        }
    }
    free(values);
    return ok;
}

/* ---- Python ---- */

static PyObject *encode(PyObject *Py_UNUSED(module), PyObject *args) {
    Array a;
    Pages pages = {0};
    if (!PyArg_ParseTuple(args, "iipnnz*z*z*nz*z*", &a.encoding, &a.bits, &a.is_nullable, &a.first,
                          &a.rows, &a.validity, &a.list_offsets, &a.values, &a.first_value,
                          &a.text_offsets, &a.text))
        return NULL;
    /* Getting the GIL back costs more than encoding a short array. */
    PyThreadState *waiting = a.rows >= 8192 ? PyEval_SaveThread() : NULL;
    const bool ok = encode_array(&a, &pages);
    if (waiting) PyEval_RestoreThread(waiting);
    PyObject *result = !ok ? PyErr_NoMemory()
                           : Py_BuildValue("y#ny#n", pages.data, pages.data_end - pages.data,
                                           (Py_ssize_t)pages.levels, pages.dictionary,
                                           pages.dictionary ? pages.dictionary_end - pages.dictionary : 0,
                                           (Py_ssize_t)pages.entries);
    free(pages.data);
    free(pages.dictionary);
    Py_buffer *buffers[] = {&a.validity, &a.list_offsets, &a.values, &a.text_offsets, &a.text};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) PyBuffer_Release(buffers[i]);
    return result;
}

static PyMethodDef methods[] = {
    {"encode", encode, METH_VARARGS, "Encode one array as Parquet pages; see _pages.pyi."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_pages", .m_methods = methods};

PyMODINIT_FUNC PyInit__pages(void) { return PyModule_Create(&module); }
