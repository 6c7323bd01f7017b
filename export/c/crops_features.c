/* Reads a classifier's tensors, pools its taps, and projects their features.
 * SPDX-License-Identifier: Apache-2.0 */
#include "crops.h"

/* Features pass through the stack in blocks, so the RAM that a check needs does not grow with a tap's width. */
#ifdef ROOMY
#define BLOCK 512U
#else
#define BLOCK 64U
#endif

static float value_of(const plausi_monitor *monitor, const frame *from, uint32_t t, uint32_t index) {
    return (from->inputs == NULL) ? made_up_value(monitor->tensors[t].type, from->seed + t, index)
                                  : raw_value(&from->inputs[t], index);
}

/* Writes the highest raw value of each of `count` cells, from the first on. */
static void pool(const plausi_monitor *monitor, const frame *from, uint32_t t, uint32_t first, uint32_t count,
                 float *out) {
    const plausi_private_tensor *tap = &monitor->internal.tensors[t];
    for (uint32_t i = 0U; i < count; i++) {
        uint32_t term = 0U;
        do {
            const uint32_t cell = first + i;
            const uint32_t index = (tap->terms == 0U) ? cell : (u16_at(tap->corners, cell) + u16_at(tap->window, term));
            const float value = value_of(monitor, from, t, index);
            out[i] = (term == 0U) ? value : at_least(out[i], value);
            term++;
        } while (term < tap->terms);
    }
}

#ifdef ROOMY
/* The next two do what `pool` does, for one type and CELLS cells at a time, which stay in registers. */
#define CELLS 8U

/* A constant for `terms` lets a compiler unroll the window. */
static inline void pool_floats(const plausi_private_tensor *tap, const uint8_t *raw, size_t terms, size_t first,
                               size_t count, float *restrict out) {
    for (size_t done = 0U; done < count; done += CELLS) {
        const uint8_t *corners[CELLS];
        float tops[CELLS];
        for (size_t i = 0U; i < CELLS; i++) {
            corners[i] = &raw[4U * (size_t)u16_at(tap->corners, first + done + i)];
            tops[i] = f32_at(corners[i], u16_at(tap->window, 0U));
        }
        for (size_t term = 1U; term < terms; term++) {
            for (size_t i = 0U; i < CELLS; i++) {
                tops[i] = at_least(tops[i], f32_at(corners[i], u16_at(tap->window, term)));
            }
        }
        (void)memcpy(&out[done], tops, sizeof tops);
    }
}

static inline void pool_bytes(const plausi_private_tensor *tap, const uint8_t *raw, bool int8, size_t first,
                              float *restrict out) {
    const uint8_t *corners[CELLS];
    int32_t tops[CELLS];
    for (size_t i = 0U; i < CELLS; i++) {
        corners[i] = &raw[u16_at(tap->corners, first + i)];
        tops[i] = level_at(corners[i], int8, u16_at(tap->window, 0U));
    }
    for (size_t term = 1U; term < tap->terms; term++) {
        for (size_t i = 0U; i < CELLS; i++) {
            const int32_t level = level_at(corners[i], int8, u16_at(tap->window, term));
            tops[i] = (level > tops[i]) ? level : tops[i];
        }
    }
    for (size_t i = 0U; i < CELLS; i++) {
        out[i] = (float)tops[i];
    }
}

/* Returns how many cells it has pooled. It may leave the last few. */
static uint32_t pool_quickly(const plausi_private_tensor *tap, const plausi_input *input, size_t first, uint32_t count,
                             float *restrict out) {
    const uint8_t *raw = input->values;
    const bool int8 = input->type == PLAUSI_INT8;
    const uint32_t done = (tap->terms == 0U) ? count : (count - (count % CELLS));
    if (input->type == PLAUSI_FLOAT32) {
        if (tap->terms == 0U) {
            (void)memcpy(out, &raw[4U * first], sizeof(float) * done);
        } else if (tap->terms == 1U) {
            pool_floats(tap, raw, 1U, first, done, out);
        } else if (tap->terms == 2U) {
            pool_floats(tap, raw, 2U, first, done, out);
        } else if (tap->terms == 4U) {
            pool_floats(tap, raw, 4U, first, done, out);
        } else {
            pool_floats(tap, raw, tap->terms, first, done, out);
        }
    } else if (tap->terms == 0U) {
        for (size_t i = 0U; i < done; i++) {
            out[i] = (float)level_at(raw, int8, first + i);
        }
    } else {
        for (size_t i = 0U; i < done; i += CELLS) {
            if (int8) {
                pool_bytes(tap, raw, true, first + i, &out[i]);
            } else {
                pool_bytes(tap, raw, false, first + i, &out[i]);
            }
        }
    }
    return done;
}
#endif

/* Whether the caller gave real values for a tensor of integers. */
static bool needs_rounding(const plausi_monitor *monitor, const frame *from, uint32_t t) {
    return (from->inputs != NULL) && (from->inputs[t].type == PLAUSI_FLOAT32) &&
           (monitor->internal.tensors[t].high > 0.0F);
}

/* Writes at most BLOCK features of tensor t, from the first on, as real values. Returns their sum of squares. */
static float read_block(const plausi_monitor *monitor, const frame *from, uint32_t t, uint32_t first, uint32_t count,
                        float *restrict out) {
    const plausi_private_tensor *tap = &monitor->internal.tensors[t];
    const float zero = (float)monitor->tensors[t].zero_point;
    const float scale = monitor->tensors[t].scale;
#ifdef ROOMY
    const uint32_t done = (from->inputs == NULL) ? 0U : pool_quickly(tap, &from->inputs[t], first, count, out);
    pool(monitor, from, t, first + done, count - done, &out[done]);
#else
    pool(monitor, from, t, first, count, out);
#endif
    if (needs_rounding(monitor, from, t)) {
        for (size_t i = 0U; i < count; i++) {
            out[i] = at_most(at_least(rounded(out[i] / scale) + zero, tap->low), tap->high);
        }
    }
    if ((zero != 0.0F) || (scale != 1.0F)) {
        for (size_t i = 0U; i < count; i++) {
            out[i] = (out[i] - zero) * scale;
        }
    }
    return sum_of_squares(out, count);
}

/* Looks for the NaN or infinity that pooling or quantising would hide. Any other shows in the sum of squares. */
static bool hides_nothing(const plausi_monitor *monitor, const frame *from, uint32_t t) {
    const plausi_private_tensor *tap = &monitor->internal.tensors[t];
    const bool floats = (from->inputs != NULL) && (from->inputs[t].type == PLAUSI_FLOAT32);
    const bool could_hide = floats && ((tap->terms > 0U) || (tap->high > 0.0F));
    return !could_hide || all_finite(from->inputs[t].values, from->inputs[t].count);
}

/* Leaves the logits in `along`. False if they cannot be used. */
SHARED bool read_logits(plausi_monitor *monitor, const frame *from) {
    plausi_private *m = &monitor->internal;
    float squares = 0.0F;
    for (uint32_t first = 0U; first < m->classes; first += BLOCK) {
        squares += read_block(monitor, from, 0U, first, fewer(m->classes - first, BLOCK), &m->along[first]);
    }
    return is_finite(squares) && hides_nothing(monitor, from, 0U);
}

/* Maps tap t to `embedding` by its head, if any, and the first tap to `reading` too. False if it cannot be used. */
SHARED bool project(plausi_monitor *monitor, const frame *from, uint32_t t) {
    plausi_private *m = &monitor->internal;
    const plausi_private_tensor *tap = &m->tensors[t];
    const bool clean = hides_nothing(monitor, from, t);
    float squares = 0.0F;
    if (t == 1U) {
        start_sums(m->autoencoder, m->reading);
    }
    if (m->score == FUSED) {
        start_sums(tap->projection, m->embedding);
    }
    for (uint32_t first = 0U; first < tap->width; first += BLOCK) {
        float features[BLOCK];
        const uint32_t count = fewer(tap->width - first, BLOCK);
        squares += read_block(monitor, from, t, first, count, features);
        if (t == 1U) {
            add_rows(m, m->autoencoder, first, features, count, m->reading);
        }
        if (m->score == FUSED) {
            add_rows(m, tap->projection, first, features, count, m->embedding);
        }
    }
    const bool usable = clean && is_finite(squares) && (squares > 0.0F);
    m->length = sqrtf(squares);
    if (usable && (t == 1U)) {
        finish_sums(m->autoencoder, 1.0F, m->reading);
    }
    if (usable && (m->score == FUSED)) {
        finish_sums(tap->projection, 1.0F / m->length, m->embedding);
    }
    return usable;
}
