/* Parquet's encodings. Each returns the end of what it wrote, and may touch 8 bytes more. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { PLAIN = 0, RLE = 3, DELTA_BINARY_PACKED = 5, RLE_DICTIONARY = 8 }; /* Parquet's numbers */
enum { BLOCK = 128, MINIBLOCK = 32, SHORTEST_RUN = 16 };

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

/* Levels follow their size, which takes four bytes. */
static uint8_t *put_size(uint8_t *out, uint8_t *end) {
    const uint32_t size = (uint32_t)(end - out - 4);
    memcpy(out, &size, 4);
    return end;
}

static uint8_t *put_levels(uint8_t *out, const uint64_t *levels, size_t count, int bits) {
    return put_size(out, put_runs(out + 4, levels, count, bits));
}

static uint8_t *put_one_level(uint8_t *out, bool level, size_t count) {
    return put_size(out, put_varint(put_varint(out + 4, count << 1), level));
}

/* An unsigned number as a DECIMAL(20, 0): nine bytes, with the highest first. */
static uint8_t *put_decimals(uint8_t *out, const uint64_t *values, size_t count) {
    for (size_t i = 0; i < count; i++, out += 9) {
        const uint64_t swapped = __builtin_bswap64(values[i]);
        out[0] = 0;
        memcpy(out + 1, &swapped, 8);
    }
    return out;
}

/* Differences wrap at the column's width, which keeps extreme values exact. */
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
