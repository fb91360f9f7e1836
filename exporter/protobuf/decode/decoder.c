/* Protobuf wire bytes to Arrow column buffers.
 *
 * This file knows the wire format and nothing of TensorFlow: it follows a plan that plan.py
 * builds from the descriptors. Each repeated field is a "level" with a row per element, and
 * singular messages are folded into the row that holds them. fallback.py does the same job on the
 * protobuf library; the two must agree on every value, digest and refusal.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#ifdef __GLIBC__
#include <malloc.h>
#include <sys/sysinfo.h>
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "this is for little-endian machines; the Python fallback serves the others"
#endif

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* ---- The plan. Layouts and constants match plan.py. ---- */

enum { MAX_SLOTS = 32, MAX_DEPTH = 100 };
enum { UNKNOWN, INT64, INT32, SINT64, SINT32, BOOL, FIXED64, FIXED32, STRING, BYTES, MESSAGE };
enum { WIRE_VARINT, WIRE_FIXED64, WIRE_LENGTH, WIRE_GROUP, WIRE_GROUP_END, WIRE_FIXED32 };

typedef struct {
    uint32_t type, slot;
    uint32_t first, count; /* of a message's own fields, which lie in order of number from 0 */
    uint32_t level;  /* the level that gets a row for each element; 0 for a singular field */
    uint32_t bit;    /* of its slot, in a row's `present` */
    uint32_t keep;   /* all bits but those of the other members of its oneof */
    uint32_t plain_tag; /* its tag, if it is a singular 64-bit varint, as most fields are */
} Field;

typedef struct {
    uint64_t type, salt; /* a salt of 0 keeps it out of the digest */
    uint64_t guard; /* NULL unless this bit of the row's `present` is set; 0 for never NULL */
} Slot;

typedef struct {
    uint64_t slot_count, parent, is_map, salt, is_hashed;
    Slot slots[MAX_SLOTS];
} LevelPlan;

/* ---- Output ---- */

typedef struct {
    uint32_t count, capacity; /* capacity is a power of two, and `table` is twice as long */
    uint32_t *table;          /* open addressing; 0 is free, as entry 0 is the empty string */
    uint32_t *followers;      /* the entry that came after each one the last time */
    uint32_t last;
    uint64_t *hashes;
    int32_t *offsets;
    uint8_t *text;
    size_t text_capacity;
} Dictionary;

typedef struct {
    void *values;
    uint8_t *validity;
    Dictionary dictionary;
} Column;

typedef struct {
    const LevelPlan *plan;
    size_t rows, capacity;
    size_t first_row, counted; /* of the current message */
    int32_t first_ordinal;
    int32_t *parents, *ordinals, *serials;
    uint32_t *present; /* which slots each row has; turned into validity bitmaps at the end */
    uint32_t wide, medium, narrow, text, in_oneof, hashed; /* sets of slots, by what a row needs done */
    uint32_t seen; /* the slots that any row has had. Only they have values; the others share `zeros` */
    void *zeros;
    int32_t *offsets; /* where the rows of each parent row begin, as in an Arrow list */
    Column columns[MAX_SLOTS];
} Level;

typedef struct {
    Level *level;
    uint32_t present;
    uint64_t children; /* sum of the digests of its child rows */
    uint64_t values[MAX_SLOTS];
} Row;

/* Elements of one parent that an outline leaves out, to be decoded later as a part. See pieces.py. */
typedef struct {
    uint64_t parent, first_ordinal, count, start, end;
} Run;

enum { LEAST_ELEMENT_BYTES = 40 }; /* a smaller one counts as this, since its row takes as much memory */

typedef struct {
    unsigned int level; /* whose elements are left out; 0 for none */
    Py_ssize_t run_bytes;
    const char *digests; /* of the runs, once their parts have been decoded */
    Py_ssize_t digests_size;
    const uint8_t *message;
    Run *runs;
    size_t count, capacity;
} Outline;

typedef struct {
    const Field *fields; /* the first stands for the root message */
    Level *levels;
    size_t level_count, rows_left;
    size_t part_bytes; /* 0 in a whole message */
    bool counting; /* walk the message and store nothing */
    const char *error;
    const uint8_t *error_at;
    Outline outline;
} Decoder;

static const char NO_MEMORY[] = "out of memory";
static const char CUT_SHORT[] = "a field runs past the end of its message";
static const char BAD_NUMBER[] = "a number is cut short or too long";
static const char TOO_MANY_ROWS[] = "too many rows";
static const char BAD_TAG[] = "a field has an invalid tag";

static bool fail(Decoder *d, const char *error, const uint8_t *at) {
    d->error = error;
    d->error_at = at;
    return false;
}

static bool resize(void *pointer_to_buffer, size_t bytes) {
    void *buffer;
    memcpy(&buffer, pointer_to_buffer, sizeof buffer);
    if (!(buffer = realloc(buffer, bytes))) return false;
    memcpy(pointer_to_buffer, &buffer, sizeof buffer);
    return true;
}

/* ---- Hashing. Trace ids are made from it, so it must never change. See digest.py. ---- */

static const uint64_t MULTIPLIER = 0x9E3779B97F4A7C15ULL;

static inline uint64_t stir(uint64_t x) {
    x *= MULTIPLIER;
    return x ^ (x >> 32);
}

static inline uint64_t mix(uint64_t x) { return stir(stir(x)); }

static uint64_t hash_text(const uint8_t *p, size_t size) {
    uint64_t hash = stir(size), word;
    const bool is_long = size >= 8;
    for (; size >= 8; p += 8, size -= 8) {
        memcpy(&word, p, 8);
        hash = stir(hash ^ word);
    }
    if (is_long && size) {
        memcpy(&word, p + size - 8, 8);
        word >>= 64 - 8 * size;
    } else {
        for (word = 0; size; size--) word = word << 8 | p[size - 1];
    }
    return mix(hash ^ word);
}

/* ---- Strings ---- */

static bool is_utf8(const uint8_t *p, const uint8_t *end) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    while (p < end) {
        uint32_t code = *p++;
        if (code < 0x80) continue;
        if (code < 0xC0 || code > 0xF7) return false;
        int extra = code < 0xE0 ? 1 : code < 0xF0 ? 2 : 3;
        if (end - p < extra) return false;
        code &= 0x3Fu >> extra;
        for (int i = 0; i < extra; i++, p++) {
            if ((*p & 0xC0) != 0x80) return false;
            code = code << 6 | (*p & 0x3F);
        }
        if (code < least[extra] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
            return false;
    }
    return true;
}

static bool grow_dictionary(Dictionary *dict) {
    size_t capacity = dict->capacity ? (size_t)dict->capacity * 2 : 16, mask = capacity * 2 - 1;
    if (!resize(&dict->hashes, capacity * 8) || !resize(&dict->offsets, (capacity + 1) * 4) ||
        !resize(&dict->followers, capacity * 4))
        return false;
    free(dict->table);
    if (!(dict->table = calloc(capacity * 2, 4))) return false;
    for (uint32_t entry = 1; entry < dict->count; entry++) {
        size_t at = dict->hashes[entry] & mask;
        while (dict->table[at]) at = (at + 1) & mask;
        dict->table[at] = entry;
    }
    dict->capacity = (uint32_t)capacity;
    return true;
}

static bool start_dictionary(Dictionary *dict) {
    if (!grow_dictionary(dict) || !resize(&dict->text, dict->text_capacity = 256)) return false;
    dict->hashes[0] = dict->followers[0] = 0;
    dict->offsets[0] = dict->offsets[1] = 0;
    dict->count = 1;
    return true;
}

static inline bool entry_is(const Dictionary *dict, uint32_t entry, const uint8_t *p, size_t size) {
    const int32_t start = dict->offsets[entry];
    return (size_t)(dict->offsets[entry + 1] - start) == size && !memcmp(dict->text + start, p, size);
}

/* Only new text is checked for UTF-8. */
static bool find_or_add(Decoder *d, Dictionary *dict, const uint8_t *p, size_t size,
                        bool must_be_utf8, uint32_t *index) {
    if (dict->count == dict->capacity && !grow_dictionary(dict)) return fail(d, NO_MEMORY, p);
    uint64_t hash = hash_text(p, size);
    size_t mask = (size_t)dict->capacity * 2 - 1, at = hash & mask;
    for (; (*index = dict->table[at]); at = (at + 1) & mask)
        if (dict->hashes[*index] == hash && entry_is(dict, *index, p, size)) return true;
    if (must_be_utf8 && !is_utf8(p, p + size)) return fail(d, "a string is not UTF-8", p);
    size_t used = (size_t)dict->offsets[dict->count];
    if (used + size > INT32_MAX) return fail(d, "a column holds more than 2 GiB of text", p);
    if (used + size > dict->text_capacity &&
        !resize(&dict->text, dict->text_capacity = (used + size) * 2))
        return fail(d, NO_MEMORY, p);
    memcpy(dict->text + used, p, size);
    dict->hashes[dict->count] = hash;
    dict->offsets[dict->count + 1] = (int32_t)(used + size);
    dict->followers[dict->count] = 0;
    *index = dict->table[at] = dict->count++;
    return true;
}

/* Steps repeat their strings in much the same order, so a guess spares most of the hashing. */
static inline bool intern(Decoder *d, Dictionary *dict, const uint8_t *p, size_t size,
                          bool must_be_utf8, uint64_t *index) {
    *index = 0;
    if (size == 0 || d->counting) return true;
    uint32_t entry = dict->followers[dict->last];
    if (!entry_is(dict, entry, p, size) && !find_or_add(d, dict, p, size, must_be_utf8, &entry))
        return false;
    dict->followers[dict->last] = entry;
    *index = dict->last = entry;
    return true;
}

/* ---- Rows ---- */

#define FOR_EACH_SLOT(i, slots) \
    for (uint32_t left = (slots), i; left && (i = (uint32_t)__builtin_ctz(left), true); left &= left - 1)

static inline bool is_text(uint64_t type) { return type == STRING || type == BYTES; }

static inline size_t width_of(uint64_t type) {
    if (type == INT64 || type == SINT64 || type == FIXED64) return 8;
    return type == BOOL || type == MESSAGE ? 1 : 4;
}

static bool reserve_rows(Level *level, size_t capacity) {
    capacity = (capacity + 63) / 64 * 64;
    if (capacity <= level->capacity) return true;
    if (capacity > INT32_MAX || !resize(&level->parents, capacity * 4) ||
        !resize(&level->ordinals, capacity * 4) || !resize(&level->serials, capacity * 4) ||
        !resize(&level->present, capacity * 4))
        return false;
    FOR_EACH_SLOT(i, level->seen)
        if (!resize(&level->columns[i].values, capacity * width_of(level->plan->slots[i].type)))
            return false;
    level->capacity = capacity;
    return true;
}

static bool add_columns(Level *level, uint32_t slots) {
    FOR_EACH_SLOT(i, slots & ~level->seen) {
        const size_t width = width_of(level->plan->slots[i].type);
        if (!resize(&level->columns[i].values, level->capacity * width)) return false;
        memset(level->columns[i].values, 0, level->rows * width);
    }
    level->seen |= slots;
    return true;
}

static bool start_level(Level *level, const LevelPlan *plan) {
    level->plan = plan;
    for (size_t i = 0; i < plan->slot_count; i++) {
        const Slot *slot = &plan->slots[i];
        const size_t width = width_of(slot->type);
        *(width == 8 ? &level->wide : width == 4 ? &level->medium : &level->narrow) |= 1u << i;
        level->in_oneof |= (uint32_t)slot->guard & 1u << i;
        level->hashed |= (uint32_t)(slot->salt != 0) << i;
        level->text |= (uint32_t)is_text(slot->type) << i;
        if (is_text(slot->type) && !start_dictionary(&level->columns[i].dictionary)) return false;
    }
    return reserve_rows(level, 64) && add_columns(level, plan->is_map ? 1 : 0);
}

static inline void open_row(Row *row, Level *level) {
    row->level = level;
    row->present = 0;
    row->children = 0;
}

static inline void set_slot(Row *row, const Field *field, uint64_t value) {
    row->values[field->slot] = value;
    row->present = (row->present & field->keep) | field->bit;
}

#define VALUE_OR_ZERO(i) (values[i] & -(uint64_t)(present >> (i) & 1))

/* The elements of a part are alike, so its first ones tell how much room it needs. */
static size_t growth(const Decoder *d, const uint8_t *at) {
    const size_t done = (size_t)(at - d->outline.message) + 1, factor = d->part_bytes / done * 9 / 8 + 2;
    return factor < 64 ? factor : 8;
}

/* Appends the row to its level and adds its digest to `digest`. */
static bool close_row(Decoder *d, const Row *row, size_t parent, uint64_t *digest,
                      const uint8_t *at) {
    if (d->rows_left-- == 0) return fail(d, TOO_MANY_ROWS, at);
    Level *level = row->level;
    if (d->counting) return level->counted++, true;
    const LevelPlan *plan = level->plan;
    size_t n = level->rows;
    if (n == level->capacity && !reserve_rows(level, n * growth(d, at))) return fail(d, NO_MEMORY, at);
    if (row->present & ~level->seen && !add_columns(level, row->present)) return fail(d, NO_MEMORY, at);
    const bool has_sibling = n && level->parents[n - 1] == (int32_t)parent;
    const int32_t ordinal = has_sibling ? level->ordinals[n - 1] + 1 : level->first_ordinal;
    level->parents[n] = (int32_t)parent;
    level->ordinals[n] = ordinal;
    level->serials[n] = (int32_t)(n - level->first_row);

    const uint32_t present = level->present[n] = row->present, seen = level->seen;
    const uint64_t *values = row->values;
    Column *columns = level->columns;
    FOR_EACH_SLOT(i, level->wide & seen) ((uint64_t *)columns[i].values)[n] = VALUE_OR_ZERO(i);
    FOR_EACH_SLOT(i, level->medium & seen) ((uint32_t *)columns[i].values)[n] = (uint32_t)VALUE_OR_ZERO(i);
    FOR_EACH_SLOT(i, level->narrow & seen) ((uint8_t *)columns[i].values)[n] = (uint8_t)VALUE_OR_ZERO(i);

    uint64_t sum = row->children;
    FOR_EACH_SLOT(i, present & level->hashed) {
        uint64_t value = level->text >> i & 1 ? columns[i].dictionary.hashes[values[i]] : values[i];
        /* A zero is the same as an absent field, except in a oneof. */
        if (value || level->in_oneof >> i & 1) sum += mix(plan->slots[i].salt ^ value);
    }
    if (plan->is_hashed)
        *digest += mix(mix(sum ^ plan->salt) + (plan->is_map ? 0 : (uint64_t)ordinal));
    level->rows++;
    return true;
}

/* Notes an element of `row` in the outline, in place of decoding it. */
static bool leave_out(Decoder *d, Row *row, const uint8_t *at, const uint8_t *end) {
    if (d->rows_left-- == 0) return fail(d, TOO_MANY_ROWS, at);
    if (d->counting) return true;
    Outline *o = &d->outline;
    Run *run = o->count && o->runs[o->count - 1].parent == row->level->rows ? &o->runs[o->count - 1] : NULL;
    const uint64_t most = (uint64_t)o->run_bytes;
    if (!run || run->end - run->start >= most || run->count * LEAST_ELEMENT_BYTES >= most) {
        const uint64_t ordinal = run ? run->first_ordinal + run->count : 0;
        uint64_t digest = 0;
        if (o->count == o->capacity && !resize(&o->runs, (o->capacity = o->count * 2 + 16) * sizeof *run))
            return fail(d, NO_MEMORY, at);
        if (o->count < (size_t)o->digests_size / 8) memcpy(&digest, o->digests + 8 * o->count, 8);
        row->children += digest;
        run = &o->runs[o->count++];
        *run = (Run){row->level->rows, ordinal, 0, (uint64_t)(at - o->message), 0};
    }
    run->count++;
    run->end = (uint64_t)(end - o->message);
    return true;
}

/* ---- The wire format ---- */

/* Timestamps take eight or nine bytes. This reads a word at a time, and needs ten bytes of room. */
static inline const uint8_t *read_long_varint(const uint8_t *p, uint64_t *out) {
    uint64_t word;
    memcpy(&word, p, 8);
    const uint64_t stops = ~word & 0x8080808080808080ULL;
    word &= (stops ^ (stops - 1)) & 0x7F7F7F7F7F7F7F7FULL;
    word = (word & 0x007F007F007F007FULL) | (word & 0x7F007F007F007F00ULL) >> 1;
    word = (word & 0x00003FFF00003FFFULL) | (word & 0x3FFF00003FFF0000ULL) >> 2;
    *out = (word & 0x000000000FFFFFFFULL) | (word & 0x0FFFFFFF00000000ULL) >> 4;
    if (stops) return p + __builtin_ctzll(stops) / 8 + 1;
    *out |= (uint64_t)(p[8] & 0x7F) << 56;
    if (p[8] < 0x80) return p + 9;
    *out |= (uint64_t)p[9] << 63;
    return p[9] < 0x80 ? p + 10 : NULL;
}

static inline const uint8_t *read_varint(const uint8_t *p, const uint8_t *end, int most_bytes,
                                         uint64_t *out) {
    if (__builtin_expect(p < end && *p < 0x80, 1)) {
        *out = *p;
        return p + 1;
    }
    if (most_bytes == 10 && end - p >= 10) return read_long_varint(p, out);
    if (end - p < most_bytes) most_bytes = (int)(end - p);
    uint64_t value = 0;
    for (int i = 0; i < most_bytes; i++) {
        value |= (uint64_t)(p[i] & 0x7F) << (7 * i);
        if (p[i] < 0x80) {
            *out = value;
            return p + i + 1;
        }
    }
    return NULL;
}

static inline const uint8_t *read_tag(const uint8_t *p, const uint8_t *end, uint64_t *tag) {
    if (p < end && (*tag = *p) >= 8 && *tag < 0x80) return p + 1;
    if (end - p >= 2 && *p >= 0x80 && p[1] > 0 && p[1] < 0x80) {
        *tag = (uint64_t)(*p & 0x7F) | (uint64_t)p[1] << 7;
        return p + 2;
    }
    p = read_varint(p, end, 5, tag);
    return p && *tag >= 8 && *tag <= UINT32_MAX ? p : NULL;
}

static inline const uint8_t *read_length(const uint8_t *p, const uint8_t *end, uint64_t *size) {
    p = read_varint(p, end, 5, size);
    return p && *size <= (uint64_t)(end - p) ? p : NULL;
}

static const uint8_t *skip_field(const uint8_t *p, const uint8_t *end, uint64_t tag, int depth) {
    uint64_t value;
    switch (tag & 7) {
    case WIRE_VARINT: return read_varint(p, end, 10, &value);
    case WIRE_FIXED64: return end - p >= 8 ? p + 8 : NULL;
    case WIRE_FIXED32: return end - p >= 4 ? p + 4 : NULL;
    case WIRE_LENGTH: return (p = read_length(p, end, &value)) ? p + value : NULL;
    case WIRE_GROUP:
        if (depth >= MAX_DEPTH) return NULL;
        while (p && (p = read_tag(p, end, &value))) {
            if (value == tag - WIRE_GROUP + WIRE_GROUP_END) return p;
            p = skip_field(p, end, value, depth + 1);
        }
        return NULL;
    default: return NULL;
    }
}

static inline uint64_t narrow(uint32_t type, uint64_t value) {
    if (type == INT32 || type == SINT32) value = (uint32_t)value;
    if (type == SINT64 || type == SINT32) value = value >> 1 ^ -(value & 1);
    return type == BOOL ? value != 0 : type == SINT32 ? (uint32_t)value : value;
}

/* Stores a scalar in `row`, or in a row of its own if the field is repeated. */
static ALWAYS_INLINE bool store(Decoder *d, Row *row, const Field *field, uint64_t value,
                                const uint8_t *at) {
    if (!field->level) {
        set_slot(row, field, value);
        return true;
    }
    Row element;
    open_row(&element, &d->levels[field->level]);
    set_slot(&element, field, value);
    return close_row(d, &element, row->level->rows, &row->children, at);
}

/* Returns the end of the number, or NULL after a failure. */
static inline const uint8_t *store_fixed(Decoder *d, Row *row, const Field *field,
                                         const uint8_t *p, const uint8_t *end) {
    const size_t size = width_of(field->type);
    uint64_t value = 0;
    if ((size_t)(end - p) < size) return fail(d, CUT_SHORT, p), NULL;
    memcpy(&value, p, size);
    return store(d, row, field, value, p) ? p + size : NULL;
}

static bool parse(Decoder *d, const Field *message, Row *row, const uint8_t *p, const uint8_t *end,
                  int depth);

static ALWAYS_INLINE bool parse_delimited(Decoder *d, const Field *field, Row *row,
                                          const uint8_t *p, const uint8_t *end, int depth) {
    uint64_t value;
    if (field->type == MESSAGE) {
        if (!field->level) {
            set_slot(row, field, 1);
            return parse(d, field, row, p, end, depth + 1);
        }
        Row child;
        open_row(&child, &d->levels[field->level]);
        return parse(d, field, &child, p, end, depth + 1) &&
               close_row(d, &child, row->level->rows, &row->children, p);
    }
    if (is_text(field->type)) {
        Level *level = field->level ? &d->levels[field->level] : row->level;
        return intern(d, &level->columns[field->slot].dictionary, p, (size_t)(end - p),
                      field->type == STRING, &value) &&
               store(d, row, field, value, p);
    }
    while (p < end && field->type >= FIXED64) /* packed numbers */
        if (!(p = store_fixed(d, row, field, p, end))) return false;
    while (p < end) {
        const uint8_t *at = p;
        if (!(p = read_varint(p, end, 10, &value))) return fail(d, BAD_NUMBER, at);
        if (!store(d, row, field, narrow(field->type, value), at)) return false;
    }
    return true;
}

/* Plans have no cycles, so this recurses no deeper than the schema. */
static bool parse(Decoder *d, const Field *message, Row *row, const uint8_t *p, const uint8_t *end,
                  int depth) {
    const Field *fields = d->fields + message->first;
    const uint64_t count = message->count;
    while (p < end) {
        const uint8_t *at = p;
        uint64_t tag, value;
        if (!(p = read_tag(p, end, &tag))) return fail(d, BAD_TAG, at);
        const Field *field = &fields[tag >> 3 < count ? tag >> 3 : 0];
        if (__builtin_expect(tag == field->plain_tag, 1)) {
            if (!(p = read_varint(p, end, 10, &value))) return fail(d, BAD_NUMBER, at);
            set_slot(row, field, value);
            continue;
        }
        const uint32_t wire = tag & 7, type = field->type;
        if (wire == WIRE_VARINT && type >= INT64 && type <= BOOL) {
            if (!(p = read_varint(p, end, 10, &value))) return fail(d, BAD_NUMBER, at);
            if (!store(d, row, field, narrow(type, value), at)) return false;
        } else if (wire == WIRE_LENGTH && (type >= STRING || field->level)) {
            if (!(p = read_length(p, end, &value))) return fail(d, CUT_SHORT, at);
            if (field->level && field->level == d->outline.level
                    ? !leave_out(d, row, at, p + value)
                    : !parse_delimited(d, field, row, p, p + value, depth))
                return false;
            p += value;
        } else if ((wire == WIRE_FIXED64 && type == FIXED64) ||
                   (wire == WIRE_FIXED32 && type == FIXED32)) {
            if (!(p = store_fixed(d, row, field, p, end))) return false;
        } else if (!(p = skip_field(p, end, tag, depth))) {
            return fail(d, "an unknown field is malformed or nested too deeply", at);
        }
    }
    return true;
}

/* ---- Messages ---- */

typedef struct {
    uint64_t parent, key;
} MapKey;

static int compare_keys(const void *a, const void *b) { return memcmp(a, b, sizeof(MapKey)); }

/* No writer repeats a key; two messages glued together do, and merging them would lose data. */
static bool check_map_keys(Decoder *d, const Level *level, const uint8_t *at) {
    size_t count = level->rows - level->first_row, width = width_of(level->plan->slots[0].type);
    if (!level->plan->is_map || count < 2) return true;
    MapKey *keys = calloc(count, sizeof *keys);
    if (!keys) return fail(d, NO_MEMORY, at);
    for (size_t i = 0, n = level->first_row; i < count; i++, n++) {
        keys[i].parent = (uint64_t)level->parents[n];
        memcpy(&keys[i].key, (const uint8_t *)level->columns[0].values + n * width, width);
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    bool distinct = true;
    for (size_t i = 1; i < count && distinct; i++) distinct = compare_keys(keys + i - 1, keys + i);
    free(keys);
    return distinct || fail(d, "a map has the same key twice", at);
}

typedef struct {
    Py_buffer bytes;
    size_t most_rows;
    int first_ordinal; /* of a part's elements; negative for a whole message */
    int depth;         /* at which a part lies in its message */
    uint64_t digest;
    const char *error;
    Py_ssize_t error_offset;
} Message;

static bool walk_message(Decoder *d, Message *message, size_t index, bool counting) {
    const uint8_t *p = message->bytes.buf;
    Row root;
    d->counting = counting;
    d->rows_left = message->most_rows;
    d->outline.message = p;
    const bool is_part = message->first_ordinal >= 0 && d->level_count > 1;
    d->part_bytes = is_part ? (size_t)message->bytes.len : 0;
    if (is_part) d->levels[1].first_ordinal = message->first_ordinal;
    open_row(&root, &d->levels[0]);
    if (!parse(d, d->fields, &root, p, p + message->bytes.len, message->depth) ||
        !close_row(d, &root, index, &message->digest, p))
        return false;
    if (is_part) message->digest = root.children;
    return true;
}

/* Refuses too many rows before they take memory. Otherwise it makes room for them, as growing would leave holes. */
static bool count_rows(Decoder *d, Message *message, size_t index) {
    for (size_t i = 0; i < d->level_count; i++) d->levels[i].counted = 0;
    if (!walk_message(d, message, index, true)) return false;
    for (Level *level = d->levels; level < d->levels + d->level_count; level++)
        reserve_rows(level, level->rows + level->counted); /* only a hint */
    return true;
}

/* A message that is refused leaves no rows behind. */
static void decode_message(Decoder *d, Message *message, size_t index, Py_ssize_t count_first_from) {
    for (size_t i = 0; i < d->level_count; i++) d->levels[i].first_row = d->levels[i].rows;
    bool ok = (message->bytes.len < count_first_from || count_rows(d, message, index)) &&
              walk_message(d, message, index, false);
    for (size_t i = 0; ok && i < d->level_count; i++)
        ok = check_map_keys(d, &d->levels[i], message->bytes.buf);
    if (ok) return;
    for (size_t i = 0; i < d->level_count; i++) d->levels[i].rows = d->levels[i].first_row;
    message->error = d->error;
    message->error_offset = d->error_at - (const uint8_t *)message->bytes.buf;
}

/* The steps of a run are alike, so the first tells how much room the batch needs. */
static void reserve_like_first(Decoder *d, const Message *messages, size_t count) {
    size_t bytes = 0;
    for (size_t m = 0; m < count; m++) bytes += (size_t)messages[m].bytes.len;
    const size_t by_size = bytes / ((size_t)messages[0].bytes.len + 1) + 1;
    for (size_t i = 0; i < d->level_count; i++) {
        const size_t rows = d->levels[i].rows * (by_size < count ? by_size : count);
        if (rows < bytes / 8) reserve_rows(&d->levels[i], rows + rows / 8); /* only a hint */
    }
}

static bool find_offsets(Level *level, size_t parent_rows) {
    if (!resize(&level->offsets, (parent_rows + 1) * 4)) return false;
    size_t row = 0;
    for (size_t parent = 0; parent <= parent_rows; parent++) {
        while (row < level->rows && (size_t)level->parents[row] < parent) row++;
        level->offsets[parent] = (int32_t)row;
    }
    return true;
}

/* A column without NULLs gets no bitmap, which spares Arrow and the Parquet writer some work. */
static bool find_validity(Level *level) {
    for (size_t i = 0; i < level->plan->slot_count; i++) {
        const uint32_t guard = (uint32_t)level->plan->slots[i].guard;
        size_t valid = 0;
        if (!guard) continue;
        while (valid < level->rows && level->present[valid] & guard) valid++;
        if (valid == level->rows) continue;
        uint8_t *bitmap = level->columns[i].validity = calloc(level->capacity / 8, 1);
        if (!bitmap) return false;
        for (size_t n = 0; n < level->rows && level->seen & guard; n += 8) {
            unsigned byte = 0;
            for (size_t bit = 0; bit < 8 && n + bit < level->rows; bit++)
                byte |= (unsigned)((level->present[n + bit] & guard) != 0) << bit;
            bitmap[n / 8] = (uint8_t)byte;
        }
    }
    return true;
}

static bool decode_all(Decoder *d, const LevelPlan *plans, Message *messages, size_t count,
                       Py_ssize_t count_first_from) {
    for (size_t i = 0; i < d->level_count; i++)
        if (!start_level(&d->levels[i], &plans[i])) return false;
    for (size_t m = 0; m < count; m++) {
        decode_message(d, &messages[m], m, count_first_from);
        if (messages[m].error == NO_MEMORY) return false;
        if (m == 0 && count > 1) reserve_like_first(d, messages, count);
    }
    for (size_t i = 0; i < d->level_count; i++) {
        Level *level = &d->levels[i];
        if (!find_offsets(level, i ? d->levels[plans[i].parent].rows : count) || !find_validity(level) ||
            !(level->zeros = calloc(level->rows + 64, 8)))
            return false;
        free(level->present);
        level->present = NULL;
    }
    return true;
}

/* ---- Python ---- */

static void free_levels(Level *levels, size_t count) {
    for (Level *level = levels; level < levels + count; level++) {
        free(level->parents);
        free(level->ordinals);
        free(level->serials);
        free(level->present);
        free(level->offsets);
        free(level->zeros);
        for (Column *column = level->columns; column < level->columns + MAX_SLOTS; column++) {
            free(column->values);
            free(column->validity);
            free(column->dictionary.table);
            free(column->dictionary.followers);
            free(column->dictionary.hashes);
            free(column->dictionary.offsets);
            free(column->dictionary.text);
        }
    }
    free(levels);
}

static void release_levels(PyObject *owner) {
    free_levels(PyCapsule_GetPointer(owner, NULL), (size_t)PyCapsule_GetContext(owner));
}

static bool append(PyObject *list, PyObject *item) {
    bool ok = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return ok;
}

#define ADDRESS(pointer) ((unsigned long long)(uintptr_t)(pointer))

static PyObject *describe_level(const Level *level) {
    PyObject *columns = PyList_New(0);
    for (size_t i = 0; columns && i < level->plan->slot_count; i++) {
        const Column *column = &level->columns[i];
        const Dictionary *dict = &column->dictionary;
        if (!append(columns, Py_BuildValue("KKIKKi", ADDRESS(column->values ? column->values : level->zeros),
                                           ADDRESS(column->validity), dict->count,
                                           ADDRESS(dict->offsets), ADDRESS(dict->text),
                                           dict->count ? dict->offsets[dict->count] : 0)))
            Py_CLEAR(columns);
    }
    if (!columns) return NULL;
    return Py_BuildValue("nKKKKN", (Py_ssize_t)level->rows, ADDRESS(level->offsets),
                         ADDRESS(level->parents), ADDRESS(level->ordinals),
                         ADDRESS(level->serials), columns);
}

static PyObject *describe(PyObject *owner, const Decoder *d, const Message *messages, size_t count) {
    PyObject *levels = PyList_New(0), *outcomes = PyList_New(0), *result = NULL;
    bool ok = levels && outcomes;
    for (size_t i = 0; ok && i < d->level_count; i++)
        ok = append(levels, describe_level(&d->levels[i]));
    for (const Message *m = messages; ok && m < messages + count; m++)
        ok = append(outcomes, Py_BuildValue("KznO", (unsigned long long)m->digest, m->error, m->error_offset,
                                            m->error == TOO_MANY_ROWS ? Py_True : Py_False));
    const char *runs = d->outline.count ? (const char *)d->outline.runs : "";
    if (ok)
        result = Py_BuildValue("OOOy#", owner, levels, outcomes, runs, (Py_ssize_t)(d->outline.count * sizeof(Run)));
    Py_XDECREF(levels);
    Py_XDECREF(outcomes);
    return result;
}

static PyObject *decode(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *fields, *plans;
    Py_ssize_t fields_size, plans_size, count_first_from;
    PyObject *inputs, *owner = NULL, *result = NULL;
    Outline o = {0};
    if (!PyArg_ParseTuple(args, "y#y#O!n|Iny#", &fields, &fields_size, &plans, &plans_size, &PyList_Type,
                          &inputs, &count_first_from, &o.level, &o.run_bytes, &o.digests, &o.digests_size))
        return NULL;
    size_t count = (size_t)PyList_Size(inputs), held = 0;
    Decoder d = {
        .fields = (const Field *)fields, .level_count = (size_t)plans_size / sizeof(LevelPlan), .outline = o};
    Message *messages = calloc(count + 1, sizeof *messages);
    d.levels = calloc(d.level_count, sizeof *d.levels);
    if (!messages || !d.levels || !(owner = PyCapsule_New(d.levels, NULL, release_levels))) {
        free(messages);
        free(d.levels);
        return PyErr_NoMemory();
    }
    PyCapsule_SetContext(owner, (void *)d.level_count);
    for (Py_ssize_t most_rows; held < count; held++) {
        Message *message = &messages[held];
        message->first_ordinal = -1;
        if (!PyArg_ParseTuple(PyList_GetItem(inputs, (Py_ssize_t)held), "y*n|ii", &message->bytes, &most_rows,
                              &message->first_ordinal, &message->depth))
            break;
        message->most_rows = (size_t)most_rows;
    }
    if (held == count) {
        bool ok;
        Py_BEGIN_ALLOW_THREADS
        ok = decode_all(&d, (const LevelPlan *)plans, messages, count, count_first_from);
        Py_END_ALLOW_THREADS
        result = ok ? describe(owner, &d, messages, count) : PyErr_NoMemory();
    }
    while (held) PyBuffer_Release(&messages[--held].bytes);
    free(messages);
    free(d.outline.runs);
    Py_DECREF(owner);
    return result;
}

static PyObject *keep_freed_memory(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    mallopt(M_TOP_PAD, 64 << 20);
    mallopt(M_ARENA_MAX, get_nprocs()); /* or each thread that has ended leaves its own behind */
#endif
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"keep_freed_memory", keep_freed_memory, METH_NOARGS, "Tune malloc; see _decoder.pyi."},
    {"decode", decode, METH_VARARGS, "Decode messages into column buffers; see _decoder.pyi."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_decoder", .m_methods = methods};

PyMODINIT_FUNC PyInit__decoder(void) {
    PyObject *created = PyModule_Create(&module);
#ifdef Py_GIL_DISABLED
    if (created) PyUnstable_Module_SetGIL(created, Py_MOD_GIL_NOT_USED); /* calls share no state */
#endif
    return created;
}
