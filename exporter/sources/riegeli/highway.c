/* The 64-bit HighwayHash under Riegeli's key. highway.py has its Python fallback. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "this is for little-endian machines; the Python fallback serves the others"
#endif

typedef struct {
    uint64_t first[4], second[4], first_factors[4], second_factors[4];
} State;

static inline uint64_t swapped(uint64_t value) { return value >> 32 | value << 32; }

static inline void add_zipped(const uint64_t *source, uint64_t *target) {
    static const int ZIPPER[16] = {3, 12, 2, 5, 14, 1, 15, 0, 11, 4, 10, 13, 9, 6, 8, 7};
    uint64_t zipped[4] = {0};
#pragma GCC unroll 32
    for (int to = 0; to < 32; to++) {
        const int from = (to & 16) + ZIPPER[to & 15];
        zipped[to / 8] |= (source[from / 8] >> from % 8 * 8 & 0xFF) << to % 8 * 8;
    }
    for (int i = 0; i < 4; i++) target[i] += zipped[i];
}

static inline void update(State *s, const void *packet) {
    uint64_t lanes[4];
    memcpy(lanes, packet, sizeof lanes);
    for (int i = 0; i < 4; i++) {
        s->second[i] += s->first_factors[i] + lanes[i];
        s->first_factors[i] ^= (s->second[i] & UINT32_MAX) * (s->first[i] >> 32);
        s->first[i] += s->second_factors[i];
        s->second_factors[i] ^= (s->first[i] & UINT32_MAX) * (s->second[i] >> 32);
    }
    add_zipped(s->second, s->first);
    add_zipped(s->first, s->second);
}

/* `size` is from 1 to 31. */
static void update_with_rest(State *s, const uint8_t *rest, size_t size) {
    uint32_t halves[8];
    memcpy(halves, s->second, sizeof halves);
    for (int i = 0; i < 8; i++) halves[i] = halves[i] << size | halves[i] >> (32 - size);
    memcpy(s->second, halves, sizeof halves);
    for (int i = 0; i < 4; i++) s->first[i] += (uint64_t)size << 32 | size;

    uint8_t packet[32] = {0};
    const size_t odd = size % 4, whole = size - odd;
    memcpy(packet, rest, whole);
    if (size >= 16) {
        memcpy(packet + 28, rest + size - 4, 4);
    } else if (odd) {
        packet[16] = rest[whole];
        packet[17] = rest[whole + odd / 2];
        packet[18] = rest[size - 1];
    }
    update(s, packet);
}

static uint64_t hash_bytes(const uint8_t *p, size_t size) {
    State s = {.first_factors = {0xDBE6D5D5FE4CCE2F, 0xA4093822299F31D0, 0x13198A2E03707344, 0x243F6A8885A308D3},
               .second_factors = {0x3BD39E10CB0EF593, 0xC0ACF169B5F18A8C, 0xBE5466CF34E90C6C, 0x452821E638D01377}};
    uint64_t key[4];
    memcpy(key, "Riegeli/records\nRiegeli/records\n", sizeof key);
    for (int i = 0; i < 4; i++) {
        s.first[i] = s.first_factors[i] ^ key[i];
        s.second[i] = s.second_factors[i] ^ swapped(key[i]);
    }
    for (; size >= 32; p += 32, size -= 32) update(&s, p);
    if (size) update_with_rest(&s, p, size);
    for (int round = 0; round < 4; round++) {
        uint64_t lanes[4];
        for (int i = 0; i < 4; i++) lanes[i] = swapped(s.first[i ^ 2]);
        update(&s, lanes);
    }
    return s.first[0] + s.second[0] + s.first_factors[0] + s.second_factors[0];
}

static PyObject *hash(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer data;
    uint64_t result;
    if (!PyArg_ParseTuple(args, "y*", &data)) return NULL;
    Py_BEGIN_ALLOW_THREADS
    result = hash_bytes(data.buf, (size_t)data.len);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    return PyLong_FromUnsignedLongLong(result);
}

static PyMethodDef methods[] = {
    {"hash", hash, METH_VARARGS, "Hash some bytes."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_highway", .m_methods = methods};

PyMODINIT_FUNC PyInit__highway(void) {
    PyObject *created = PyModule_Create(&module);
#ifdef Py_GIL_DISABLED
    if (created) PyUnstable_Module_SetGIL(created, Py_MOD_GIL_NOT_USED); /* calls share no state */
#endif
    return created;
}
