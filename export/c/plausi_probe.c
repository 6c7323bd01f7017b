/* The probe check, which shows whether a program runs the model that its monitor was fitted on.
 * SPDX-License-Identifier: Apache-2.0 */
#include "plausi_boxes.h"
#include "plausi_values.h"

/* The places of numbers in MODL. */
#define FORMAT 8U
#define BGR 11U
#define DIVISOR 12U
#define MEANS 13U
#define DEVIATIONS 16U

#define TFLITE 1U
#define MAX_SIDE 0x1000000U /* so that 256 times a pixel's place fits 32 bits */
#define LARGEST 3.40282347e38F

static bool detector_is_loaded(const plausi_detector *detector) {
    return (detector != NULL) && (detector->internal.seal == DETECTOR_SEAL);
}

/* ---- The model's input ---- */

/* Red, green or blue of the probe image, where x and y are in 256ths of its width and height. */
static uint32_t colour_at(uint32_t x, uint32_t y, uint32_t colour) {
    const int32_t across = (int32_t)x - 136;
    const int32_t down = (int32_t)y - 120;
    const int32_t rings = ((across * across) + (down * down)) / 24;
    const uint32_t phase = (((uint32_t)rings * (colour + 1U)) + y + (x / 2U)) % 510U;
    const uint32_t low = fewer(phase, 255U);
    return (phase - low) + (255U - low); /* the distance from 255 */
}

static float input_at(const uint8_t *model, uint32_t channels, uint32_t channel, uint32_t x, uint32_t y) {
    uint32_t level;
    if (channels == 1U) {
        const uint32_t sum =
            (19595U * colour_at(x, y, 0U)) + (38470U * colour_at(x, y, 1U)) + (7471U * colour_at(x, y, 2U));
        level = (sum + 0x8000U) >> 16U;
    } else if (u32_at(model, BGR) == 1U) {
        level = colour_at(x, y, 2U - channel);
    } else {
        level = colour_at(x, y, channel);
    }
    const float share = (float)level / f32_at(model, DIVISOR);
    return (share - f32_at(model, MEANS + channel)) / f32_at(model, DEVIATIONS + channel);
}

/* The raw value of an 8-bit tensor that is nearest to a real one. */
static float quantised(float real, const plausi_tensor *tensor) {
    const float low = (tensor->type == PLAUSI_INT8) ? -128.0F : 0.0F;
    return at_most(at_least(rounded(real / tensor->scale) + (float)tensor->zero_point, low), low + 255.0F);
}

static bool write_probe(const uint8_t *model, uint8_t *bytes, size_t count, plausi_type type) {
    const uint8_t *field = &model[INPUT_FIELD];
    const plausi_private_extent extent = extent_of(field);
    const uint32_t cells = extent.height * extent.width;
    const uint32_t size = extent.channels * cells;
    const plausi_tensor input = {{"", 0U}, size, type_of_code(u32_at(field, 1U)), f32_at(field, 6U),
                                 (int32_t)u32_at(field, 7U)};
    const plausi_input given = {bytes, count, type};
    const bool fitting = all_fit(&given, &input, 1U) && (extent.height <= MAX_SIDE) && (extent.width <= MAX_SIDE);
    for (uint32_t cell = 0U; fitting && (cell < cells); cell++) {
        const uint32_t x = (256U * (cell % extent.width)) / extent.width;
        const uint32_t y = (256U * (cell / extent.width)) / extent.height;
        for (uint32_t channel = 0U; channel < extent.channels; channel++) {
            const size_t index = index_of(&extent, channel, cell);
            const float real = input_at(model, extent.channels, channel, x, y);
            if (type == PLAUSI_FLOAT32) {
                (void)memcpy(&bytes[4U * index], &real, sizeof real);
            } else {
                bytes[index] = (uint8_t)(int32_t)quantised(real, &input);
            }
        }
    }
    return fitting;
}

bool plausi_probe(const plausi_monitor *monitor, void *values, size_t count, plausi_type type) {
    return is_loaded(monitor) && write_probe(monitor->internal.probe.model, values, count, type);
}

bool plausi_probe_detector(const plausi_detector *detector, void *values, size_t count, plausi_type type) {
    return detector_is_loaded(detector) && write_probe(detector->internal.probe.model, values, count, type);
}

/* ---- The model's tensors ---- */

static float real_value(const plausi_tensor *tensor, const plausi_input *input, size_t index) {
    const float value = raw_value(input, index);
    return (input->type == PLAUSI_FLOAT32) ? value : ((value - (float)tensor->zero_point) * tensor->scale);
}

static void sketch(const plausi_tensor *tensor, const plausi_input *input, float *sums) {
    (void)memset(sums, 0, sizeof(float) * SKETCH);
    for (uint32_t i = 0U; i < tensor->count; i++) {
        const uint32_t byte = noise(0U, i);
        const float value = real_value(tensor, input, i);
        sums[byte % SKETCH] += (byte < 128U) ? value : -value;
    }
}

/* The value as a file records it, but NaN stays unless the record is 0. */
static float as_recorded(float value, float due) {
    return ((isnan(value) != 0) && (due == 0.0F)) ? 0.0F : at_most(at_least(value, -LARGEST), LARGEST);
}

/* Compares the logits, if `whole`, and else the sketch. The record's length counts as at least `least`. */
static bool is_near(const plausi_tensor *tensor, const plausi_input *input, bool whole, const uint8_t *recorded,
                    float least, float tolerance) {
    const size_t count = whole ? tensor->count : SKETCH;
    float sums[SKETCH] = {0};
    if (!whole) {
        sketch(tensor, input, sums);
    }
    float unit = at_least(least, 1e-30F); /* keeps the squares from overflowing */
    for (size_t i = 0U; i < count; i++) {
        unit = at_least(unit, fabsf(f32_at(recorded, i)));
    }
    float errors = 0.0F;
    float squares = 0.0F;
    for (size_t i = 0U; i < count; i++) {
        const float due = f32_at(recorded, i);
        const float got = as_recorded(whole ? real_value(tensor, input, i) : sums[i], due);
        const float error = (got / unit) - (due / unit);
        errors += error * error;
        squares += (due / unit) * (due / unit);
    }
    return sqrtf(errors) <= (tolerance * at_least(sqrtf(squares), least / unit));
}

static float tolerance_of(const uint8_t *model, const plausi_tensor *tensors, size_t count) {
    bool rounds = u32_at(model, FORMAT) == TFLITE;
    for (size_t t = 0U; t < count; t++) {
        rounds = rounds || (tensors[t].type != PLAUSI_FLOAT32);
    }
    return rounds ? 0.25F : 0.15F;
}

/* Gives the first tensor that differs from its record, or null. Those before `first_tap` are logits. */
static const plausi_tensor *first_differing(const plausi_private_probe *probe, const plausi_tensor *tensors,
                                            const plausi_input *inputs, size_t count, size_t first_tap, bool single) {
    const float tolerance = tolerance_of(probe->model, tensors, count);
    const uint8_t *recorded = probe->recorded;
    const plausi_tensor *differing = NULL;
    for (size_t t = 0U; (differing == NULL) && (t < count); t++) {
        const bool whole = t < first_tap;
        const float least = (whole && single) ? 1.0F : 0.0F; /* one logit may lie near 0 by chance */
        if (!all_fit(&inputs[t], &tensors[t], 1U) ||
            !is_near(&tensors[t], &inputs[t], whole, recorded, least, tolerance)) {
            differing = &tensors[t];
        }
        recorded = &recorded[4U * (whole ? tensors[t].count : SKETCH)];
    }
    return differing;
}

static void write_name(const plausi_tensor *tensor, plausi_text *name) {
    const plausi_text empty = {"", 0U};
    if (name != NULL) {
        *name = (tensor == NULL) ? empty : tensor->name;
    }
}

bool plausi_verify(const plausi_monitor *monitor, const plausi_input *inputs, size_t input_count,
                   plausi_text *differing) {
    const bool ready = is_loaded(monitor) && (inputs != NULL) && (input_count == monitor->tensor_count);
    const plausi_tensor *tensor = NULL;
    if (ready) {
        const plausi_private *m = &monitor->internal;
        tensor = first_differing(&m->probe, monitor->tensors, inputs, input_count, 1U, m->single);
    }
    write_name(tensor, differing);
    return ready && (tensor == NULL);
}

bool plausi_verify_detector(const plausi_detector *detector, const plausi_input *maps, size_t map_count,
                            plausi_text *differing) {
    const bool ready = detector_is_loaded(detector) && (maps != NULL) && (map_count == detector->map_count);
    const plausi_tensor *tensor = NULL;
    if (ready) {
        tensor = first_differing(&detector->internal.probe, detector->maps, maps, map_count, 0U, false);
    }
    write_name(tensor, differing);
    return ready && (tensor == NULL);
}
