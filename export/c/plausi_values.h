/* Private: how all parts of the runtime read and compute values. The formulas are in plausi's docs/format.md.
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef PLAUSI_VALUES_H
#define PLAUSI_VALUES_H

#include "plausi.h"

#include <math.h>
#include <string.h>

#if defined(__AVX2__) && defined(__FMA__) && defined(__GNUC__) && (SIZE_MAX > UINT32_MAX)
#include <immintrin.h>
#define VECTORS
#endif

#if defined(__FAST_MATH__) || defined(_M_FP_FAST) || (defined(__FINITE_MATH_ONLY__) && (__FINITE_MATH_ONLY__ != 0))
#error "plausi must see NaN and infinity to reject them: compile it without -ffast-math and -ffinite-math-only"
#endif
#if defined(__BYTE_ORDER__) && (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
#error "plausi reads its file in place, so it needs a little-endian processor"
#endif

/* Marks a function that another file calls. `plausi export-c` joins those files into one, where it means `static`. */
#ifndef SHARED
#define SHARED extern
#endif

/* Marks a small function of a header, which a file need not use. */
#ifdef __GNUC__
#define HELPER __attribute__((unused)) static inline
#else
#define HELPER static inline
#endif

#if SIZE_MAX > UINT32_MAX
#define ROOMY /* speed counts for more than a few hundred bytes of code */
#endif

#define NO_CLASS 0xFFFFU
#define SEAL 0x69736C70U /* this and the next mark what is loaded */
#define DETECTOR_SEAL 0x78626C70U
#define SKETCH 32U      /* numbers that stand for a tap in the probe's record */
#define INPUT_FIELD 76U /* the offset of the input's tensor in MODL */

/* The file's codes of scores and of types. */
#define FUSED 0U
#define ATTRIBUTES 2U
#define FLOAT32 0U
#define INT8 1U
#define UINT8 2U
#define LAST_TYPE 8U

/* What can be wrong with a box. */
#define NOT_FINITE 1U
#define NO_CONFIDENCE 2U
#define NO_SUCH_CLASS 3U
#define OUTSIDE 4U
#define BAD_MAPS 5U
#define MISFIT 6U

/* ---- Fields. memcpy makes a read legal at any address, and compiles to one load. ---- */

HELPER uint32_t u32_at(const uint8_t *bytes, size_t index) {
    uint32_t value;
    (void)memcpy(&value, &bytes[4U * index], sizeof value);
    return value;
}

HELPER uint32_t u16_at(const uint8_t *bytes, size_t index) {
    uint16_t value;
    (void)memcpy(&value, &bytes[2U * index], sizeof value);
    return value;
}

HELPER float f32_at(const uint8_t *bytes, size_t index) {
    float value;
    (void)memcpy(&value, &bytes[4U * index], sizeof value);
    return value;
}

HELPER uint32_t padded(uint32_t size) { return (size + 3U) & ~(uint32_t)3U; }

HELPER uint32_t fewer(uint32_t a, uint32_t b) { return (a < b) ? a : b; }

/* The field of one in a run of texts, which can only be found by walking. */
HELPER const uint8_t *text_at(const uint8_t *texts, uint32_t index) {
    const uint8_t *field = texts;
    for (uint32_t i = 0U; i < index; i++) {
        field = &field[4U + padded(u32_at(field, 0U))];
    }
    return field;
}

HELPER plausi_text text_of(const uint8_t *field) {
    const plausi_text text = {(const char *)&field[4], u32_at(field, 0U)};
    return text;
}

/* The row of a class, or NO_CLASS. */
HELPER uint32_t row_of(const uint8_t *ids, uint32_t classes, int32_t class_id) {
    uint32_t row = 0U;
    while ((row < classes) && ((int32_t)u32_at(ids, row) != class_id)) {
        row++;
    }
    return (row < classes) ? row : NO_CLASS;
}

/* ---- Arithmetic. Its own logarithm and exponential leave errno alone, and spare a microcontroller libm's. ---- */

HELPER uint32_t bits_of(float value) {
    uint32_t bits;
    (void)memcpy(&bits, &value, sizeof bits);
    return bits;
}

HELPER float float_of(uint32_t bits) {
    float value;
    (void)memcpy(&value, &bits, sizeof value);
    return value;
}

HELPER bool is_finite(float value) { return (bits_of(value) & 0x7FFFFFFFU) < 0x7F800000U; }

/* Each returns `value` if that is NaN. */
HELPER float at_least(float value, float low) { return (low > value) ? low : value; }
HELPER float at_most(float value, float high) { return (high < value) ? high : value; }

/* For 1e-30 and above. NaN and infinity stay as they are. */
HELPER float logarithm(float x) {
    const uint32_t exponent = (bits_of(x) + 0x004AFB0DU) >> 23U; /* rounds up from the root of 2 */
    const float m = float_of((bits_of(x) + 0x3F800000U) - (exponent << 23U));
    const float s = (m - 1.0F) / (m + 1.0F);
    const float q = s * s;
    const float series = s * (2.0F + (q * (0.66666667F + (q * (0.4F + (q * 0.2928F))))));
    return is_finite(x) ? (series + (((float)(int32_t)exponent - 127.0F) * 0.69314718F)) : x;
}

/* For -30 to 0. */
HELPER float exponential(float x) {
    const float halvings = 0.5F - (x * 1.44269504F);
    const int32_t k = (int32_t)halvings;
    const float r = x + ((float)k * 0.69314718F);
    const float tail = 0.16666667F + (r * (0.04166667F + (r * (0.00835F + (r * 0.00139F)))));
    return (1.0F + (r * (1.0F + (r * (0.5F + (r * tail)))))) * float_of((127U - (uint32_t)k) << 23U);
}

HELPER float logistic(float odds) {
    const float small = is_finite(odds) ? exponential(at_least(-fabsf(odds), -30.0F)) : 0.0F;
    return ((odds < 0.0F) ? small : 1.0F) / (1.0F + small);
}

/* Ties go to the even integer: a float as large as 2^23 has no bits for a fraction. */
HELPER float rounded(float x) {
    const float large = (x < 0.0F) ? -8388608.0F : 8388608.0F;
    const volatile float sum = x + large;
    return sum - large;
}

/* The first of the highest. */
HELPER uint32_t highest(const float *x, uint32_t count) {
    uint32_t best = 0U;
    float top = x[0];
    for (uint32_t i = 1U; i < count; i++) {
        if (x[i] > top) {
            best = i;
            top = x[i];
        }
    }
    return best;
}

/* The top bit is set for NaN and infinity alone: only an exponent of all ones carries into it. */
HELPER uint32_t carry_of(const uint8_t *floats, size_t index) {
    return (u32_at(floats, index) & 0x7F800000U) + 0x00800000U;
}

HELPER bool all_finite(const uint8_t *floats, size_t count) {
    uint32_t carries = 0U;
    size_t done = 0U;
#ifdef ROOMY
    const size_t part = (count / 64U) * 16U; /* four at once, since one chain would not keep up with the memory */
    for (size_t i = 0U; i < part; i++) {
        carries |= (carry_of(floats, i) | carry_of(floats, part + i)) |
                   (carry_of(floats, (2U * part) + i) | carry_of(floats, (3U * part) + i));
    }
    done = 4U * part;
#endif
    for (size_t i = done; i < count; i++) {
        carries |= carry_of(floats, i);
    }
    return carries < 0x80000000U;
}

/* ---- Linear maps. One is the address of its field: inputs, outputs, type, scales, biases, weights. ---- */

HELPER uint32_t inputs_of(const uint8_t *linear) { return u32_at(linear, 0U); }
HELPER uint32_t outputs_of(const uint8_t *linear) { return u32_at(linear, 1U); }

HELPER float weight_at(const uint8_t *linear, size_t input, size_t output) {
    const size_t outputs = outputs_of(linear);
    const uint8_t *weights = &linear[12U + (8U * outputs)];
    const size_t index = (input * outputs) + output;
    return (u32_at(linear, 2U) == INT8) ? (float)(int8_t)weights[index] : f32_at(weights, index);
}

HELPER void start_sums(const uint8_t *linear, float *sums) {
    (void)memset(sums, 0, sizeof(float) * ((outputs_of(linear) + 63U) & ~(uint32_t)63U));
}

HELPER void finish_sums(const uint8_t *linear, float gain, float *restrict sums) {
    const size_t outputs = outputs_of(linear);
    for (size_t j = 0U; j < outputs; j++) {
        sums[j] = (gain * f32_at(linear, 3U + j) * sums[j]) + f32_at(linear, 3U + outputs + j);
    }
}

/* ---- The model's tensors ---- */

/* The type in which a caller passes a tensor of the file. */
HELPER plausi_type type_of_code(uint32_t code) { return (code <= UINT8) ? (plausi_type)code : PLAUSI_FLOAT32; }

HELPER int32_t level_at(const uint8_t *raw, bool int8, size_t index) {
    return int8 ? (int32_t)(int8_t)raw[index] : (int32_t)raw[index];
}

HELPER float raw_value(const plausi_input *input, size_t index) {
    const uint8_t *raw = input->values;
    return (input->type == PLAUSI_FLOAT32) ? f32_at(raw, index)
                                           : (float)level_at(raw, input->type == PLAUSI_INT8, index);
}

HELPER uint32_t noise(uint32_t seed, uint32_t index) {
    const uint32_t mixed = (index + (seed * 65537U)) * 2654435761U;
    return ((mixed ^ (mixed >> 15U)) * 2246822519U) >> 24U;
}

/* A raw value of a self-test. */
HELPER float made_up_value(plausi_type type, uint32_t seed, uint32_t index) {
    const float level = (float)noise(seed, index) - ((type == PLAUSI_INT8) ? 128.0F : 0.0F);
    return (type == PLAUSI_FLOAT32) ? (at_least(level - 96.0F, 0.0F) / 32.0F) : level;
}

/* Whether each input has its tensor's count, and either its type or floats. */
HELPER bool all_fit(const plausi_input *inputs, const plausi_tensor *tensors, size_t count) {
    bool fitting = true;
    for (size_t t = 0U; fitting && (t < count); t++) {
        const bool readable = (inputs[t].type == tensors[t].type) || (inputs[t].type == PLAUSI_FLOAT32);
        fitting = readable && (inputs[t].values != NULL) && (inputs[t].count == tensors[t].count);
    }
    return fitting;
}

/* From the field of a tensor that is not flat. */
HELPER plausi_private_extent extent_of(const uint8_t *tensor) {
    const bool planar = u32_at(tensor, 0U) == 1U;
    plausi_private_extent extent = {u32_at(tensor, 2U), u32_at(tensor, 3U), u32_at(tensor, 4U), 1U, 1U};
    if (planar) {
        extent.channel_step = extent.height * extent.width;
    } else {
        extent.cell_step = extent.channels;
    }
    return extent;
}

HELPER uint32_t index_of(const plausi_private_extent *extent, uint32_t channel, uint32_t cell) {
    return (channel * extent->channel_step) + (cell * extent->cell_step);
}

HELPER bool is_loaded(const plausi_monitor *monitor) {
    return (monitor != NULL) && (monitor->internal.seal == SEAL);
}

#endif
