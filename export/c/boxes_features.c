/* What a detector's rules read from a frame: each box's features, terms and label, and the scene's familiarity.
 * SPDX-License-Identifier: Apache-2.0 */
#include "boxes.h"

#define POINT_CELLS 4U /* along one axis: two points, each between two cells */
#define FAMILIAR 1.25F
#define FOREIGN 1.65F

SHARED span span_of(float start, float length, uint32_t size) {
    const span clipped = {at_least(start / (float)size, 0.0F), at_most((start + length) / (float)size, 1.0F)};
    return clipped;
}

SHARED void spans_of(const plausi_detector *detector, const plausi_box *box, span *spans) {
    spans[0] = span_of(box->x, box->width, detector->input_width);
    spans[1] = span_of(box->y, box->height, detector->input_height);
}

/* The cells around the points at a quarter and three quarters of a span, with their shares. */
static void spread(span over, uint32_t size, uint32_t *cells, float *shares) {
    for (uint32_t point = 0U; point < 2U; point++) {
        const float along = over.low + (((point == 0U) ? 0.25F : 0.75F) * (over.high - over.low));
        const float at = at_most(at_least((along * (float)size) - 0.5F, 0.0F), (float)size - 1.0F);
        const uint32_t first = fewer((uint32_t)at, size - 1U);
        cells[2U * point] = first;
        cells[(2U * point) + 1U] = fewer(first + 1U, size - 1U);
        shares[(2U * point) + 1U] = 0.5F * (at - (float)first);
        shares[2U * point] = 0.5F - shares[(2U * point) + 1U];
    }
}

/* Adds map t's features, which begin at input `first`, to the hidden units. False if they cannot be used. */
static bool add_map(const plausi_detector *detector, const plausi_input *maps, uint32_t t, const span *spans,
                    const uint8_t *hidden, uint32_t first, float *units) {
    const plausi_private_extent *map = &detector->internal.maps[t];
    const uint32_t count = outputs_of(hidden);
    uint32_t columns[POINT_CELLS];
    uint32_t rows[POINT_CELLS];
    float across[POINT_CELLS];
    float down[POINT_CELLS];
    float sums[MAX_UNITS] = {0};
    float squares = 0.0F;
    spread(spans[0], map->width, columns, across);
    spread(spans[1], map->height, rows, down);
    for (uint32_t channel = 0U; channel < map->channels; channel++) {
        float feature = 0.0F;
        for (uint32_t y = 0U; y < POINT_CELLS; y++) {
            for (uint32_t x = 0U; x < POINT_CELLS; x++) {
                const uint32_t index = index_of(map, channel, (rows[y] * map->width) + columns[x]);
                feature += down[y] * across[x] * map_value(detector, maps, t, index);
            }
        }
        squares += feature * feature;
        for (uint32_t unit = 0U; unit < count; unit++) {
            sums[unit] += feature * weight_at(hidden, first + channel, unit);
        }
    }
    const bool usable = is_finite(squares) && (squares > 0.0F);
    const float gain = usable ? (1.0F / sqrtf(squares)) : 0.0F;
    for (uint32_t unit = 0U; unit < count; unit++) {
        units[unit] += gain * sums[unit];
    }
    return usable;
}

/* Applies the layer `hidden` to a box's features. False if they cannot be used. */
SHARED bool read_units(const plausi_detector *detector, const plausi_input *maps, const plausi_box *box,
                       const uint8_t *hidden, float *units) {
    span spans[2];
    spans_of(detector, box, spans);
    uint32_t first = 0U;
    bool usable = true;
    for (uint32_t t = 0U; usable && (t < detector->map_count); t++) {
        usable = add_map(detector, maps, t, spans, hidden, first, units);
        first += detector->internal.maps[t].channels;
    }
    finish_sums(hidden, 1.0F, units);
    return usable;
}

SHARED float head_output(const uint8_t *heads, const float *units, uint32_t output) {
    float sum = 0.0F;
    for (uint32_t unit = 0U; unit < inputs_of(heads); unit++) {
        sum += units[unit] * weight_at(heads, unit, output);
    }
    return (f32_at(heads, 3U + output) * sum) + f32_at(heads, 3U + outputs_of(heads) + output);
}

SHARED void terms_of(const plausi_detector *detector, const plausi_box *box, float *terms) {
    span spans[2];
    spans_of(detector, box, spans);
    const float sure = at_most(at_least(box->confidence, 1e-3F), 0.999F);
    const float w = logarithm(at_least(spans[0].high - spans[0].low, 1e-3F));
    const float h = logarithm(at_least(spans[1].high - spans[1].low, 1e-3F));
    const float x = fabsf((0.5F * (spans[0].low + spans[0].high)) - 0.5F);
    const float y = spans[1].high;
    const float all[TERMS] = {
        1.0F, 1.0F, logarithm(sure / (1.0F - sure)), 1.0F, w, h, x, y, w * w, h * h, y * y, w * h, w * y, h * y};
    (void)memcpy(terms, all, sizeof all);
}

SHARED float weighted(const uint8_t *weights, const float *values, uint32_t first, uint32_t end) {
    float sum = 0.0F;
    for (uint32_t i = first; i < end; i++) {
        sum += f32_at(weights, i) * values[i];
    }
    return sum;
}

SHARED uint32_t problem_of(const plausi_detector *detector, const plausi_box *box, bool known) {
    const bool finite = is_finite(box->x) && is_finite(box->y) && is_finite(box->width) && is_finite(box->height) &&
                        is_finite(box->confidence);
    const bool inside = (box->x < (float)detector->input_width) && (box->y < (float)detector->input_height) &&
                        ((box->x + box->width) > 0.0F) && ((box->y + box->height) > 0.0F);
    uint32_t problem = 0U;
    if (!finite) {
        problem = NOT_FINITE;
    } else if (!known) {
        problem = NO_SUCH_CLASS;
    } else if ((box->confidence < 0.0F) || (box->confidence > 1.01F)) { /* a quantised 1 may be a step higher */
        problem = NO_CONFIDENCE;
    } else if (!inside || (box->width <= 0.0F) || (box->height <= 0.0F)) {
        problem = OUTSIDE;
    } else {
        /* it is fine */
    }
    return problem;
}

/* NO_CLASS for a box that cannot be judged. */
SHARED uint32_t label_of_box(const plausi_detector *detector, const plausi_box *box) {
    const uint32_t row = row_of(detector->internal.ids, detector->internal.classes, box->class_id);
    return (problem_of(detector, box, row != NO_CLASS) == 0U) ? u16_at(detector->internal.label_of, row) : NO_CLASS;
}

static float familiarity_of(const plausi_detector *detector, const plausi_input *maps) {
    const uint32_t t = detector->internal.chance.map;
    const plausi_private_extent *map = &detector->internal.maps[t];
    const uint32_t channels = detector->internal.chance.channels;
    const uint32_t cells = map->height * map->width;
    const float gain = scale_of(detector, maps, t) / (float)cells;
    float squares = 0.0F;
    for (uint32_t channel = 0U; channel < channels; channel++) {
        float total = 0.0F;
        for (uint32_t cell = 0U; cell < cells; cell++) {
            total += map_value(detector, maps, t, index_of(map, channel, cell));
        }
        const float off = ((gain * total) - f32_at(detector->internal.chance.usual, channel)) *
                          f32_at(detector->internal.chance.usual, channels + channel);
        squares += off * off;
    }
    const float share = (FOREIGN - sqrtf(squares / (float)channels)) / (FOREIGN - FAMILIAR);
    return is_finite(share) ? at_most(at_least(share, 0.0F), 1.0F) : 0.0F;
}

SHARED bool can_check(const plausi_detector *detector, const plausi_input *maps, size_t map_count,
                      const plausi_box *boxes, size_t box_count) {
    return detector_is_loaded(detector) && (maps != NULL) && (map_count == detector->map_count) &&
           ((boxes != NULL) || (box_count == 0U));
}

SHARED scene scene_of(const plausi_detector *detector, const plausi_input *maps, const plausi_box *boxes,
                      size_t count) {
    const bool fitting = (maps == NULL) || all_fit(maps, detector->maps, detector->map_count);
    scene seen = {maps, boxes, count, fitting, 0.0F};
    if (fitting) {
        seen.familiarity = detector->has_probability ? familiarity_of(detector, maps) : 1.0F;
    }
    return seen;
}
