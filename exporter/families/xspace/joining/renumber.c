/* Give the events of an XLine other metadata ids and offsets. renumber.py has its Python fallback. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Tags, as in xplane.proto. */
enum { LINE_EVENT = 4 << 3 | 2, METADATA_ID = 1 << 3, OFFSET = 2 << 3, OCCURRENCES = 5 << 3 };
enum { EVENT_STAT = 4 << 3 | 2, REF_VALUE = 7 << 3 };
enum { LONGEST_NUMBER = 11 }; /* bytes of a varint with its tag */

typedef struct {
    const char *pairs; /* NULL keeps every id */
    Py_ssize_t size;
} Ids;

typedef struct {
    uint64_t tag, value;
    const uint8_t *start, *content, *end;
} Field;

typedef struct {
    Ids events, stats;
    uint64_t shift;
    uint8_t *out;
    size_t size, capacity;
    bool lacks_memory;
} Writer;

static inline const uint8_t *read_varint(const uint8_t *p, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 70 && p < end; shift += 7) {
        *value |= (uint64_t)(*p & 0x7F) << shift;
        if (*p++ < 0x80) return p;
    }
    return NULL;
}

static inline bool read_field(const uint8_t *p, const uint8_t *end, Field *field) {
    field->start = p;
    if (!(p = read_varint(p, end, &field->tag)) || field->tag < 8 || field->tag > UINT32_MAX) return false;
    const unsigned wire = field->tag & 7;
    if (wire == 0 || wire == 2) {
        if (!(p = read_varint(p, end, &field->value))) return false;
    } else if (wire == 1 || wire == 5) {
        field->value = wire == 1 ? 8 : 4;
    } else {
        return false;
    }
    if (wire && field->value > (uint64_t)(end - p)) return false;
    field->content = p;
    field->end = wire ? p + field->value : p;
    return true;
}

static inline int64_t id_at(Ids ids, size_t index) {
    int64_t id;
    memcpy(&id, ids.pairs + index * sizeof id, sizeof id);
    return id;
}

static inline uint64_t new_id(Ids ids, uint64_t old) {
    if (!ids.pairs) return old;
    const size_t count = (size_t)ids.size / 16;
    size_t low = 0, high = count;
    if (old - 1 < count && id_at(ids, 2 * (old - 1)) == (int64_t)old) low = high = old - 1; /* the usual case */
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (id_at(ids, 2 * middle) < (int64_t)old)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && id_at(ids, 2 * low) == (int64_t)old ? (uint64_t)id_at(ids, 2 * low + 1) : 0;
}

static inline bool reserve(Writer *w, size_t more) {
    if (w->size + more <= w->capacity) return true;
    uint8_t *grown = realloc(w->out, w->capacity = 2 * (w->size + more));
    if (grown) w->out = grown;
    return !(w->lacks_memory = !grown);
}

static inline size_t encode(uint8_t *p, uint64_t value) {
    size_t size = 0;
    for (; value > 0x7F; value >>= 7) p[size++] = (uint8_t)value | 0x80;
    p[size] = (uint8_t)value;
    return size + 1;
}

static inline bool put_number(Writer *w, uint8_t tag, uint64_t value) {
    if (!reserve(w, LONGEST_NUMBER)) return false;
    w->out[w->size++] = tag;
    w->size += encode(w->out + w->size, value);
    return true;
}

static inline bool put_copy(Writer *w, const Field *field) {
    const size_t size = (size_t)(field->end - field->start);
    if (!reserve(w, size)) return false;
    memcpy(w->out + w->size, field->start, size);
    w->size += size;
    return true;
}

/* Ends a message whose content begins at `start`, after one byte that was left for its length. */
static inline bool end_message(Writer *w, size_t start) {
    uint8_t length[LONGEST_NUMBER];
    const size_t size = w->size - start, width = encode(length, size);
    if (width > 1) {
        if (!reserve(w, width)) return false;
        memmove(w->out + start + width - 1, w->out + start, size);
        memcpy(w->out + start, length + 1, width - 1);
        w->size += width - 1;
    }
    w->out[start - 1] = length[0];
    return true;
}

static inline bool put_stat(Writer *w, const Field *stat) {
    if (!put_number(w, EVENT_STAT, 0)) return false;
    const size_t start = w->size;
    uint64_t id = 0;
    Field field;
    for (const uint8_t *p = stat->content; p < stat->end; p = field.end) {
        if (!read_field(p, stat->end, &field)) return false;
        if (field.tag == METADATA_ID)
            id = field.value;
        else if (field.tag == REF_VALUE ? !put_number(w, REF_VALUE, new_id(w->stats, field.value))
                                        : !put_copy(w, &field))
            return false;
    }
    return put_number(w, METADATA_ID, new_id(w->stats, id)) && end_message(w, start);
}

static bool put_event(Writer *w, const Field *event) {
    if (!put_number(w, LINE_EVENT, 0)) return false;
    const size_t start = w->size;
    uint64_t id = 0;
    bool ok = true, is_placed = false;
    Field field;
    for (const uint8_t *p = event->content; ok && p < event->end; p = field.end) {
        if (!read_field(p, event->end, &field)) return false;
        is_placed |= field.tag == OFFSET || field.tag == OCCURRENCES;
        if (field.tag == METADATA_ID)
            id = field.value;
        else if (field.tag == OFFSET)
            ok = put_number(w, OFFSET, field.value + w->shift);
        else
            ok = field.tag == EVENT_STAT ? put_stat(w, &field) : put_copy(w, &field);
    }
    return ok && (is_placed || !w->shift || put_number(w, OFFSET, w->shift)) &&
           put_number(w, METADATA_ID, new_id(w->events, id)) && end_message(w, start);
}

static PyObject *renumber(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer line;
    Writer w = {0};
    long long shift;
    Py_ssize_t most_bytes, most_events, count = 0;
    if (!PyArg_ParseTuple(args, "y*z#z#Lnn", &line, &w.events.pairs, &w.events.size, &w.stats.pairs, &w.stats.size,
                          &shift, &most_bytes, &most_events))
        return NULL;
    w.shift = (uint64_t)shift;
    const uint8_t *const start = line.buf, *const end = start + line.len, *p = start;
    bool ok = true;
    Py_BEGIN_ALLOW_THREADS
    for (Field field; p < end && w.size < (size_t)most_bytes && count < most_events; p = field.end) {
        if (!(ok = read_field(p, end, &field) && (field.tag != LINE_EVENT || put_event(&w, &field)))) break;
        count += field.tag == LINE_EVENT;
    }
    Py_END_ALLOW_THREADS
    PyObject *result = NULL;
    if (ok)
        result = Py_BuildValue("nny#", (Py_ssize_t)(p - start), count, w.out ? (char *)w.out : "", (Py_ssize_t)w.size);
    else if (w.lacks_memory)
        PyErr_NoMemory();
    else
        PyErr_SetString(PyExc_ValueError, "one of its events is malformed");
    free(w.out);
    PyBuffer_Release(&line);
    return result;
}

static PyMethodDef methods[] = {
    {"renumber", renumber, METH_VARARGS, "Renumber the first events of a line; see _renumber.pyi."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_renumber", .m_methods = methods};

PyMODINIT_FUNC PyInit__renumber(void) {
    PyObject *created = PyModule_Create(&module);
#ifdef Py_GIL_DISABLED
    if (created) PyUnstable_Module_SetGIL(created, Py_MOD_GIL_NOT_USED); /* calls share no state */
#endif
    return created;
}
