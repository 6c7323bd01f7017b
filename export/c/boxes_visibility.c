/* The rule for visibility.
 * SPDX-License-Identifier: Apache-2.0 */
#include "boxes.h"

#define GRID 4U

/* The first cell of a region along one axis, and the one after its last. There is at least one. */
static void region_cells(span over, uint32_t index, uint32_t size, uint32_t *cells) {
    for (uint32_t end = 0U; end < 2U; end++) {
        const uint32_t edge = index + end;
        const float along = over.low + ((over.high - over.low) * (float)edge / (float)GRID);
        const float place = (along * (float)size) + 0.499F;
        cells[end] = fewer((uint32_t)place, (size + end) - 1U);
    }
    cells[1] = (cells[1] > cells[0]) ? cells[1] : (cells[0] + 1U);
}

/* Applies the layer `local` to the mean and the deviation of each channel in a region. */
static void read_region(const plausi_detector *detector, const plausi_input *maps, const span *spans, uint32_t region,
                        float *units) {
    const uint32_t t = detector->internal.sight_map;
    const plausi_private_extent *map = &detector->internal.maps[t];
    const uint8_t *local = detector->internal.layers[LOCAL];
    const uint32_t channels = inputs_of(local) / 2U;
    uint32_t columns[2];
    uint32_t rows[2];
    region_cells(spans[0], region % GRID, map->width, columns);
    region_cells(spans[1], region / GRID, map->height, rows);
    const uint32_t cells = (rows[1] - rows[0]) * (columns[1] - columns[0]);
    start_sums(local, units);
    for (uint32_t channel = 0U; channel < channels; channel++) {
        float total = 0.0F;
        float squares = 0.0F;
        for (uint32_t y = rows[0]; y < rows[1]; y++) {
            const uint32_t row = index_of(map, channel, y * map->width);
            for (uint32_t x = columns[0]; x < columns[1]; x++) {
                const float value = map_value(detector, maps, t, row + (x * map->cell_step));
                total += value;
                squares += value * value;
            }
        }
        const float mean = total / (float)cells;
        const float deviation = sqrtf(at_least((squares / (float)cells) - (0.999F * mean * mean), 0.0F));
        for (uint32_t unit = 0U; unit < outputs_of(local); unit++) {
            units[unit] +=
                (mean * weight_at(local, channel, unit)) + (deviation * weight_at(local, channels + channel, unit));
        }
    }
    finish_sums(local, scale_of(detector, maps, t), units);
}

SHARED void count_box(const plausi_detector *detector, const plausi_box *box, float *counts) {
    static const float confidences[COUNTS] = {0.1F, 0.25F, 0.4F, 0.6F};
    if (label_of_box(detector, box) != NO_CLASS) {
        for (uint32_t i = 0U; i < COUNTS; i++) {
            counts[i] += (box->confidence >= confidences[i]) ? 1.0F : 0.0F;
        }
    }
}

static plausi_cause cause_of(const float *logits, const uint8_t *named_from) {
    static const plausi_cause causes[CAUSES] = {PLAUSI_CAUSE_DARK, PLAUSI_CAUSE_FOG, PLAUSI_CAUSE_BLUR,
                                                PLAUSI_CAUSE_BLOCKED, PLAUSI_CAUSE_SWAPPED};
    const uint32_t best = highest(logits, CAUSES + 1U);
    float total = 0.0F;
    for (uint32_t i = 0U; i <= CAUSES; i++) {
        total += exponential(at_least(logits[i] - logits[best], -30.0F));
    }
    return ((best < CAUSES) && ((1.0F / total) >= f32_at(named_from, best))) ? causes[best] : PLAUSI_CAUSE_NONE;
}

static plausi_sight no_sight(void) {
    const plausi_sight sight = {false, 0.0F, {0}, PLAUSI_CAUSE_NONE};
    return sight;
}

SHARED plausi_sight estimate(const plausi_detector *detector, const plausi_input *maps, const span *spans,
                             const float *counts) {
    const uint8_t *const *layers = detector->internal.layers;
    const uint32_t count = outputs_of(layers[LOCAL]);
    const uint8_t *shares = detector->internal.shares;
    float units[PLAUSI_REGIONS][MAX_UNITS];
    float summary[MAX_UNITS + COUNTS] = {0};
    float context[MAX_UNITS + CAUSES + 1U] = {0};
    float all_sums = 0.0F; /* taken before each ReLU, which may hide NaN */
    plausi_sight sight = no_sight();
    for (uint32_t region = 0U; region < PLAUSI_REGIONS; region++) {
        read_region(detector, maps, spans, region, units[region]);
        for (uint32_t unit = 0U; unit < count; unit++) {
            const float sum = units[region][unit] + f32_at(detector->internal.places, (region * count) + unit);
            all_sums += sum;
            units[region][unit] = at_least(sum, 0.0F);
            summary[unit] += f32_at(shares, region) * units[region][unit];
        }
    }
    for (uint32_t i = 0U; i < COUNTS; i++) {
        summary[count + i] = logarithm(1.0F + counts[i]);
    }
    for (uint32_t output = 0U; output < outputs_of(layers[OVERALL]); output++) {
        context[output] = head_output(layers[OVERALL], summary, output);
        all_sums += context[output];
    }
    for (uint32_t region = 0U; region < PLAUSI_REGIONS; region++) {
        float mixed[MAX_UNITS] = {0};
        for (uint32_t unit = 0U; unit < count; unit++) {
            const float sum = head_output(layers[MIX], units[region], unit) + context[unit];
            all_sums += sum;
            mixed[unit] = at_least(sum, 0.0F);
        }
        const float odds = head_output(layers[KEPT], mixed, 0U);
        all_sums += odds;
        sight.regions[region] = logistic(odds);
        sight.visibility = at_most(sight.visibility + (f32_at(shares, region) * sight.regions[region]), 1.0F);
    }
    if (is_finite(all_sums)) {
        sight.known = true;
        sight.cause = cause_of(&context[count], detector->internal.named_from);
    } else {
        sight = no_sight();
    }
    return sight;
}

plausi_sight plausi_check_frame(const plausi_detector *detector, const plausi_input *maps, size_t map_count,
                                const plausi_box *boxes, size_t box_count, const plausi_view *view) {
    plausi_sight sight = no_sight();
    if (can_check(detector, maps, map_count, boxes, box_count) && detector->has_visibility) {
        span spans[2] = {{0.0F, 1.0F}, {0.0F, 1.0F}};
        float counts[COUNTS] = {0};
        bool usable = all_fit(maps, detector->maps, detector->map_count);
        if (view != NULL) {
            usable = usable && is_finite(view->left + view->top + view->right + view->bottom);
            spans[0] = span_of(view->left, view->right - view->left, detector->input_width);
            spans[1] = span_of(view->top, view->bottom - view->top, detector->input_height);
        }
        for (size_t i = 0U; i < box_count; i++) {
            count_box(detector, &boxes[i], counts);
        }
        if (usable && (spans[0].low < spans[0].high) && (spans[1].low < spans[1].high)) {
            sight = estimate(detector, maps, spans, counts);
        }
    }
    return sight;
}
