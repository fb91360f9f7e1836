/* How the events of each line of a profile nest, and where times fall. nesting.py has the same steps in Python. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int64_t start, end;
    int32_t row;
} Span;

typedef struct {
    int32_t *parents, *depths;
    int64_t *own;
} Nesting;

static int outer_first(const void *left, const void *right) {
    const Span *a = left, *b = right;
    if (a->start != b->start) return a->start < b->start ? -1 : 1;
    if (a->end != b->end) return a->end > b->end ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

/* The spans already passed are no longer needed, so the stack of open ones takes their place. */
static void nest_line(Span *spans, size_t count, Nesting out) {
    bool is_sorted = true;
    for (size_t i = 1; i < count && is_sorted; i++) is_sorted = outer_first(spans + i - 1, spans + i) < 0;
    if (!is_sorted) qsort(spans, count, sizeof *spans, outer_first);
    size_t open = 0;
    int64_t clock = 0;
    for (size_t i = 0; i <= count; i++) {
        const int64_t until = i < count ? spans[i].start : INT64_MAX;
        for (; open; open--) {
            const Span *top = &spans[open - 1];
            const int64_t reached = top->end < until ? top->end : until;
            if (reached > clock) {
                out.own[top->row] += reached - clock;
                clock = reached;
            }
            if (top->end > until) break;
        }
        if (i == count) break;
        const Span span = spans[i];
        clock = until;
        out.parents[span.row] = open ? spans[open - 1].row : span.row;
        out.depths[span.row] = open ? out.depths[spans[open - 1].row] + 1 : 0;
        spans[open++] = span;
    }
}

static void nest_all(const int64_t *lines, const int64_t *starts, const int64_t *lengths, int32_t rows,
                     Span *spans, Nesting out) {
    size_t count = 0;
    for (int32_t row = 0; row < rows; row++) {
        out.parents[row] = row;
        out.depths[row] = 0;
        out.own[row] = 0;
        if (lengths[row] >= 0 && starts[row] <= INT64_MAX - lengths[row])
            spans[count++] = (Span){starts[row], starts[row] + lengths[row], row};
        if (row + 1 == rows || lines[row + 1] != lines[row]) {
            nest_line(spans, count, out);
            count = 0;
        }
    }
}

static PyObject *nest(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer lines, starts, lengths, parents, depths, own;
    if (!PyArg_ParseTuple(args, "y*y*y*w*w*w*", &lines, &starts, &lengths, &parents, &depths, &own))
        return NULL;
    const Py_ssize_t rows = lines.len / 8;
    Span *spans = NULL;
    if (rows >= INT32_MAX || starts.len != rows * 8 || lengths.len != rows * 8 ||
        parents.len != rows * 4 || depths.len != rows * 4 || own.len != rows * 8) {
        PyErr_SetString(PyExc_ValueError, "the buffers differ in length");
    } else if (!(spans = malloc(((size_t)rows + 1) * sizeof *spans))) {
        PyErr_NoMemory();
    } else {
        Py_BEGIN_ALLOW_THREADS
        nest_all(lines.buf, starts.buf, lengths.buf, (int32_t)rows, spans,
                 (Nesting){parents.buf, depths.buf, own.buf});
        Py_END_ALLOW_THREADS
    }
    const bool ok = spans != NULL;
    free(spans);
    Py_buffer *buffers[] = {&lines, &starts, &lengths, &parents, &depths, &own};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) PyBuffer_Release(buffers[i]);
    return ok ? Py_NewRef(Py_None) : NULL;
}

enum { NO_HOLDER = -1, NOT_YET = -2 };

/* Each row is passed twice at most: on the way up to a row that tells the answer, and again to be given it. */
static bool find_holders(const int32_t *parents, const uint8_t *wanted, int32_t rows, int32_t *holders) {
    for (int32_t row = 0; row < rows; row++) holders[row] = NOT_YET;
    for (int32_t row = 0; row < rows; row++) {
        int32_t at = row, passed = 0;
        for (; holders[at] == NOT_YET; passed++) {
            const int32_t parent = parents[at];
            if (parent < 0 || parent >= rows) return false;
            holders[at] = parent != at && wanted[parent / 8] >> parent % 8 & 1 ? parent : NO_HOLDER;
            if (holders[at] == NO_HOLDER) at = parent;
        }
        const int32_t holder = holders[at];
        for (at = row; passed--; at = parents[at]) holders[at] = holder;
    }
    return true;
}

static void keep_open(const int64_t *starts, const int64_t *ends, int32_t rows, int32_t *holders, uint8_t *validity) {
    memset(validity, 0, ((size_t)rows + 7) / 8);
    for (int32_t row = 0; row < rows; row++) {
        if (holders[row] != NO_HOLDER && starts[row] <= ends[holders[row]])
            validity[row / 8] |= (uint8_t)(1 << row % 8);
        else
            holders[row] = 0;
    }
}

static PyObject *nearest(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer parents, starts, ends, wanted, validity, holders;
    if (!PyArg_ParseTuple(args, "y*y*y*y*w*w*", &parents, &starts, &ends, &wanted, &validity, &holders)) return NULL;
    const Py_ssize_t rows = parents.len / 4;
    bool ok = rows < INT32_MAX && starts.len == rows * 8 && ends.len == rows * 8 && holders.len == rows * 4 &&
              wanted.len * 8 >= rows && validity.len * 8 >= rows;
    if (ok) {
        Py_BEGIN_ALLOW_THREADS
        if ((ok = find_holders(parents.buf, wanted.buf, (int32_t)rows, holders.buf)))
            keep_open(starts.buf, ends.buf, (int32_t)rows, holders.buf, validity.buf);
        Py_END_ALLOW_THREADS
    }
    if (!ok) PyErr_SetString(PyExc_ValueError, "the buffers differ in length, or a parent is no row");
    Py_buffer *buffers[] = {&parents, &starts, &ends, &wanted, &validity, &holders};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) PyBuffer_Release(buffers[i]);
    return ok ? Py_NewRef(Py_None) : NULL;
}

typedef struct {
    const int64_t *groups, *times;
} Moments;

static inline bool is_after(Moments edges, size_t edge, int64_t group, int64_t time) {
    return edges.groups[edge] != group ? edges.groups[edge] > group : edges.times[edge] > time;
}

/* Neighbours mostly have the same answer, so that is tried first. */
static void count_edges(Moments moments, size_t count, Moments edges, size_t edge_count, int32_t *out) {
    for (size_t i = 0, low = 0; i < count; out[i++] = (int32_t)low) {
        const int64_t group = moments.groups[i], time = moments.times[i];
        size_t high = edge_count;
        if (low && is_after(edges, low - 1, group, time))
            high = low, low = 0;
        else if (low == high || is_after(edges, low, group, time))
            continue;
        while (low < high) {
            const size_t middle = low + (high - low) / 2;
            if (is_after(edges, middle, group, time))
                high = middle;
            else
                low = middle + 1;
        }
    }
}

static PyObject *rank(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer groups, times, edge_groups, edge_times, out;
    if (!PyArg_ParseTuple(args, "y*y*y*y*w*", &groups, &times, &edge_groups, &edge_times, &out)) return NULL;
    const bool ok = times.len == groups.len && out.len == times.len / 8 * 4 && edge_times.len == edge_groups.len &&
                    edge_times.len / 8 < INT32_MAX;
    if (ok) {
        Py_BEGIN_ALLOW_THREADS
        count_edges((Moments){groups.buf, times.buf}, (size_t)times.len / 8,
                    (Moments){edge_groups.buf, edge_times.buf}, (size_t)edge_times.len / 8, out.buf);
        Py_END_ALLOW_THREADS
    } else {
        PyErr_SetString(PyExc_ValueError, "the buffers differ in length");
    }
    Py_buffer *buffers[] = {&groups, &times, &edge_groups, &edge_times, &out};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) PyBuffer_Release(buffers[i]);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    {"rank", rank, METH_VARARGS, "Count the edges up to each moment; see _nesting.pyi."},
    {"nearest", nearest, METH_VARARGS, "Find the wanted event that each lies in; see _nesting.pyi."},
    {"nest", nest, METH_VARARGS, "Nest the events of each line; see _nesting.pyi."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_nesting", .m_methods = methods};

PyMODINIT_FUNC PyInit__nesting(void) {
    PyObject *created = PyModule_Create(&module);
#ifdef Py_GIL_DISABLED
    if (created) PyUnstable_Module_SetGIL(created, Py_MOD_GIL_NOT_USED); /* calls share no state */
#endif
    return created;
}
