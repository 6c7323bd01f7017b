/* plausi's C runtime for detectors. The section BOXS and the formulas are in plausi's docs/format.md.
 * In order: sampling, the decision rule, probability, verdicts, visibility, loading, words.
 * SPDX-License-Identifier: Apache-2.0 */
#include "plausi_boxes.h"

#include "plausi.c" /* for its fields, arithmetic, reader and writer, which are static */

#define MAX_LABELS 256U
#define MAX_UNITS 64U
#define MAX_CHANNELS 4096U
#define MAX_MAP_VALUES 0x4000000U
#define TERMS 14U /* of a label's odds: a constant, two for the confidence, and the rest for size and place */
#define FIRST_SIZE_TERM 3U
#define CONTEXT 18U /* the terms, and four ways in which more confident boxes overlap a box */
#define APART 0.3001F /* the IoU up to which a candidate is not taken for another box's object */
#define FAMILIAR 1.25F
#define FOREIGN 1.65F
#define POINT_CELLS 4U /* along one axis: two points, each between two cells */
#define GRID 4U
#define MAX_SIGHT_CHANNELS 128U
#define COUNTS 4U /* of a frame's boxes, each from another confidence */
#define CAUSES 5U
#define LOCAL 0U /* the layers of the visibility */
#define OVERALL 1U
#define MIX 2U
#define KEPT 3U
#define DETECTOR_SEAL 0x78626C70U

/* What can be wrong with a box. */
#define NOT_FINITE 1U
#define NO_CONFIDENCE 2U
#define NO_SUCH_CLASS 3U
#define OUTSIDE 4U
#define BAD_MAPS 5U
#define MISFIT 6U

/* ---- Sampling ---- */

/* A box's span along one axis, clipped to the input, in shares of it. */
typedef struct {
    float low;
    float high;
} span;

static span span_of(float start, float length, uint32_t size) {
    const span clipped = {at_least(start / (float)size, 0.0F), at_most((start + length) / (float)size, 1.0F)};
    return clipped;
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

/* A value of map t, less its zero point. Where `maps` is null, it is the self-test's. */
static float map_value(const plausi_detector *detector, const plausi_input *maps, uint32_t t, uint32_t index) {
    const plausi_type type = (maps == NULL) ? detector->maps[t].type : maps[t].type;
    float value;
    if (maps == NULL) {
        const uint32_t mixed = (index + (t * 65537U)) * 2654435761U;
        const uint32_t byte = ((mixed ^ (mixed >> 15U)) * 2246822519U) >> 24U;
        const float level = (float)byte - ((type == PLAUSI_INT8) ? 128.0F : 0.0F);
        value = (type == PLAUSI_FLOAT32) ? (at_least(level - 96.0F, 0.0F) / 32.0F) : level;
    } else {
        const uint8_t *raw = maps[t].values;
        value = (type == PLAUSI_FLOAT32) ? f32_at(raw, index)
                                         : ((type == PLAUSI_INT8) ? (float)(int8_t)raw[index] : (float)raw[index]);
    }
    return (type == PLAUSI_FLOAT32) ? value : (value - (float)detector->maps[t].zero_point);
}

static float weight_at(const uint8_t *linear, size_t input, size_t output) {
    const size_t outputs = outputs_of(linear);
    const uint8_t *weights = &linear[12U + (8U * outputs)];
    const size_t index = (input * outputs) + output;
    return (u32_at(linear, 2U) == INT8) ? (float)(int8_t)weights[index] : f32_at(weights, index);
}

/* Adds map t's features, which begin at input `first`, to the hidden units. False if they cannot be used. */
static bool add_map(const plausi_detector *detector, const plausi_input *maps, uint32_t t, const span *spans,
                    const uint8_t *hidden, uint32_t first, float *units) {
    const plausi_private_map *map = &detector->internal.maps[t];
    const uint32_t count = outputs_of(hidden);
    const uint32_t cell_step = map->planar ? 1U : map->channels;
    const uint32_t channel_step = map->planar ? (map->height * map->width) : 1U;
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
                const uint32_t index = (channel * channel_step) + (((rows[y] * map->width) + columns[x]) * cell_step);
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

/* ---- The decision rule ---- */

static void spans_of(const plausi_detector *detector, const plausi_box *box, span *spans) {
    spans[0] = span_of(box->x, box->width, detector->input_width);
    spans[1] = span_of(box->y, box->height, detector->input_height);
}

/* Applies the layer `hidden` to a box's features. False if they cannot be used. */
static bool read_units(const plausi_detector *detector, const plausi_input *maps, const plausi_box *box,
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

static float head_output(const uint8_t *heads, const float *units, uint32_t output) {
    float sum = 0.0F;
    for (uint32_t unit = 0U; unit < inputs_of(heads); unit++) {
        sum += units[unit] * weight_at(heads, unit, output);
    }
    return (f32_at(heads, 3U + output) * sum) + f32_at(heads, 3U + outputs_of(heads) + output);
}

static void terms_of(const plausi_detector *detector, const plausi_box *box, float *terms) {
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

static float weighted(const uint8_t *weights, const float *values, uint32_t first, uint32_t end) {
    float sum = 0.0F;
    for (uint32_t i = first; i < end; i++) {
        sum += f32_at(weights, i) * values[i];
    }
    return sum;
}

/* One frame's maps and boxes. Where `maps` is null, they are the self-test's. */
typedef struct {
    const plausi_input *maps;
    const plausi_box *boxes;
    size_t count;
    bool fitting; /* the maps have the right counts and types */
    float familiarity;
} scene;

/* The weight of all evidence but the confidence. */
static float trust_in(const scene *seen) { return 0.5F + (0.5F * seen->familiarity); }

/* The log-odds of a phantom, or NaN. It also says what the box looks like, and which evidence weighed most. */
static float weigh(const plausi_detector *detector, const scene *seen, const plausi_box *box, uint32_t label,
                   plausi_box_verdict *verdict) {
    const uint32_t labels = detector->internal.labels;
    const uint8_t *odds = &detector->internal.odds[4U * TERMS * label];
    float units[MAX_UNITS] = {0};
    float terms[TERMS];
    const bool usable = read_units(detector, seen->maps, box, detector->internal.hidden, units);
    for (uint32_t unit = 0U; unit < MAX_UNITS; unit++) {
        units[unit] = at_least(units[unit], 0.0F);
    }
    terms_of(detector, box, terms);
    const float confidence = weighted(odds, terms, 1U, FIRST_SIZE_TERM);
    const float appearance = trust_in(seen) * head_output(detector->internal.heads, units, label);
    const float size = trust_in(seen) * weighted(odds, terms, FIRST_SIZE_TERM, TERMS);
    float closest = 0.0F;
    for (uint32_t other = 0U; other <= labels; other++) {
        const float likeness = head_output(detector->internal.heads, units, labels + other);
        if ((other == 0U) || (likeness > closest)) {
            closest = likeness;
            verdict->likeness = other;
        }
    }
    verdict->evidence = (appearance >= size) ? PLAUSI_EVIDENCE_APPEARANCE : PLAUSI_EVIDENCE_SIZE;
    if (confidence >= at_least(appearance, size)) {
        verdict->evidence = PLAUSI_EVIDENCE_CONFIDENCE;
    }
    return usable ? (f32_at(odds, 0U) + confidence + appearance + size) : NAN;
}

/* The score is how far the log-odds lie past the limit of the box's own label. */
static void decide(const plausi_detector *detector, uint32_t label, float odds, plausi_box_verdict *verdict) {
    const bool background = verdict->likeness == detector->internal.labels;
    const plausi_text nothing = {"background", 10U};
    verdict->looks_like = background ? nothing : text_of(text_at(detector->internal.label_names, verdict->likeness));
    verdict->score = odds - f32_at(detector->internal.limits, label);
    verdict->accepted = verdict->score <= detector->threshold;
    if (verdict->accepted) {
        verdict->reason = PLAUSI_REASON_OK;
    } else if (verdict->evidence == PLAUSI_EVIDENCE_SIZE) {
        verdict->reason = PLAUSI_REASON_IMPLAUSIBLE_SIZE;
    } else if ((verdict->evidence == PLAUSI_EVIDENCE_CONFIDENCE) || (verdict->likeness == label)) {
        verdict->reason = PLAUSI_REASON_LOW_CONFIDENCE;
    } else {
        verdict->reason = background ? PLAUSI_REASON_BACKGROUND : PLAUSI_REASON_OTHER_CLASS;
    }
}

static plausi_box_verdict unjudged_box(plausi_reason reason) {
    const plausi_box_verdict verdict = {
        false, reason, -1, INFINITY, PLAUSI_EVIDENCE_CONFIDENCE, {"", 0U}, NAN, 0U, NO_CLASS, NO_CLASS};
    return verdict;
}

static uint32_t problem_of(const plausi_detector *detector, const plausi_box *box, bool known) {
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

static uint32_t row_of(const plausi_detector *detector, int32_t class_id) {
    uint32_t found = NO_CLASS;
    for (uint32_t row = 0U; (found == NO_CLASS) && (row < detector->internal.classes); row++) {
        if ((int32_t)u32_at(detector->internal.ids, row) == class_id) {
            found = row;
        }
    }
    return found;
}

/* NO_CLASS for a box that cannot be judged. */
static uint32_t label_of_box(const plausi_detector *detector, const plausi_box *box) {
    const uint32_t row = row_of(detector, box->class_id);
    return (problem_of(detector, box, row != NO_CLASS) == 0U) ? u16_at(detector->internal.label_of, row) : NO_CLASS;
}

/* ---- Probability ---- */

static float logistic(float odds) {
    const float small = is_finite(odds) ? exponential(at_least(-fabsf(odds), -30.0F)) : 0.0F;
    return ((odds < 0.0F) ? small : 1.0F) / (1.0F + small);
}

static float familiarity_of(const plausi_detector *detector, const plausi_input *maps) {
    const uint32_t t = detector->internal.chance.map;
    const plausi_private_map *map = &detector->internal.maps[t];
    const uint32_t channels = detector->internal.chance.channels;
    const uint32_t cells = map->height * map->width;
    const plausi_type type = (maps == NULL) ? detector->maps[t].type : maps[t].type;
    const float gain = ((type == PLAUSI_FLOAT32) ? 1.0F : detector->maps[t].scale) / (float)cells;
    float squares = 0.0F;
    for (uint32_t channel = 0U; channel < channels; channel++) {
        float total = 0.0F;
        for (uint32_t cell = 0U; cell < cells; cell++) {
            const uint32_t index = map->planar ? ((channel * cells) + cell) : ((cell * map->channels) + channel);
            total += map_value(detector, maps, t, index);
        }
        const float off = ((gain * total) - f32_at(detector->internal.chance.usual, channel)) *
                          f32_at(detector->internal.chance.usual, channels + channel);
        squares += off * off;
    }
    const float share = (FOREIGN - sqrtf(squares / (float)channels)) / (FOREIGN - FAMILIAR);
    return is_finite(share) ? at_most(at_least(share, 0.0F), 1.0F) : 0.0F;
}

/* Raises `ways` to how `other` overlaps `box`, if it has that label. The first of the four ways is the IoU. */
static void add_neighbour(const plausi_detector *detector, const plausi_box *box, uint32_t label,
                          const plausi_box *other, float *ways) {
    span a[2];
    span b[2];
    spans_of(detector, box, a);
    spans_of(detector, other, b);
    const float wide = at_most(a[0].high, b[0].high) - at_least(a[0].low, b[0].low);
    const float tall = at_most(a[1].high, b[1].high) - at_least(a[1].low, b[1].low);
    if ((wide > 0.0F) && (tall > 0.0F) && (label_of_box(detector, other) == label)) {
        const float shared = wide * tall;
        const float own = (a[0].high - a[0].low) * (a[1].high - a[1].low);
        const float theirs = (b[0].high - b[0].low) * (b[1].high - b[1].low);
        const float overlap = shared / ((own + theirs) - shared);
        ways[0] = at_least(ways[0], overlap);
        ways[1] = at_least(ways[1], shared / own);
        ways[2] = at_least(ways[2], shared / theirs);
        ways[3] = at_least(ways[3], overlap * other->confidence);
    }
}

/* Whether `a`, which has the index i in its list, comes before `b` in the order of confidence. */
static bool comes_first(const plausi_box *a, size_t i, const plausi_box *b, size_t j) {
    return (a->confidence > b->confidence) || ((a->confidence >= b->confidence) && (i < j));
}

/* NaN if the maps cannot be used. `index` is the box's among the frame's, or their count for a candidate. */
static float probability_of(const plausi_detector *detector, const scene *seen, const plausi_box *box, size_t index,
                            uint32_t label) {
    const uint32_t count = outputs_of(detector->internal.chance.hidden);
    float units[MAX_UNITS] = {0};
    float context[CONTEXT] = {0};
    const bool usable = read_units(detector, seen->maps, box, detector->internal.chance.hidden, units);
    terms_of(detector, box, context);
    for (size_t i = 0U; i < seen->count; i++) {
        if (comes_first(&seen->boxes[i], i, box, index)) {
            add_neighbour(detector, box, label, &seen->boxes[i], &context[TERMS]);
        }
    }
    for (uint32_t unit = 0U; unit < count; unit++) {
        const float start = f32_at(detector->internal.chance.starts, (label * count) + unit);
        const float mixed = head_output(detector->internal.chance.context, context, unit);
        units[unit] = at_least(units[unit] + mixed + start, 0.0F);
    }
    const uint8_t *out = detector->internal.chance.out;
    const float plain = weighted(&detector->internal.chance.plain[4U * CONTEXT * label], context, 0U, CONTEXT);
    const float odds = plain + (trust_in(seen) * (weighted(out, units, 0U, count) + f32_at(out, count)));
    return (usable && is_finite(odds)) ? logistic(odds) : NAN;
}

/* Whether a candidate can be judged, and overlaps no box and no candidate that is already taken. */
static bool is_apart(const plausi_detector *detector, const scene *seen, const plausi_box *candidates, size_t index,
                     const size_t *taken, size_t count) {
    const plausi_box *box = &candidates[index];
    const uint32_t label = label_of_box(detector, box);
    float ways[CONTEXT - TERMS] = {0};
    for (size_t i = 0U; (label != NO_CLASS) && (ways[0] <= APART) && (i < (seen->count + count)); i++) {
        const plausi_box *other = (i < seen->count) ? &seen->boxes[i] : &candidates[taken[i - seen->count]];
        add_neighbour(detector, box, label, other, ways);
    }
    return (label != NO_CLASS) && (ways[0] <= APART);
}

/* The most confident candidate after those that are taken and apart from them, or `total` if there is none. */
static size_t next_candidate(const plausi_detector *detector, const scene *seen, const plausi_box *candidates,
                             size_t total, const size_t *taken, size_t count) {
    size_t best = total;
    for (size_t i = 0U; i < total; i++) {
        const plausi_box *box = &candidates[i];
        const bool weak = (box->confidence >= detector->internal.chance.lowest) &&
                          (box->confidence < detector->internal.chance.deployed);
        const bool later = (count == 0U) || comes_first(&candidates[taken[count - 1U]], taken[count - 1U], box, i);
        if (weak && later && ((best == total) || comes_first(box, i, &candidates[best], best)) &&
            is_apart(detector, seen, candidates, i, taken, count)) {
            best = i;
        }
    }
    return best;
}

/* ---- Verdicts ---- */

/* The verdict is bad input until every test has passed. `odds` is left alone unless the box is judged. */
static plausi_box_verdict judge_box(const plausi_detector *detector, const scene *seen, size_t index, float *odds) {
    const plausi_box *box = &seen->boxes[index];
    plausi_box_verdict verdict = unjudged_box(PLAUSI_REASON_BAD_INPUT);
    verdict.row = row_of(detector, box->class_id);
    verdict.class_id = (verdict.row == NO_CLASS) ? -1 : box->class_id;
    verdict.probability = box->confidence;
    verdict.problem = seen->fitting ? problem_of(detector, box, verdict.row != NO_CLASS) : MISFIT;
    if (verdict.problem == 0U) {
        const uint32_t label = u16_at(detector->internal.label_of, verdict.row);
        const float total = (label == NO_CLASS) ? NAN : weigh(detector, seen, box, label, &verdict);
        if (label == NO_CLASS) {
            verdict.accepted = true;
            verdict.reason = PLAUSI_REASON_UNMONITORED;
        } else if (is_finite(total)) {
            *odds = total;
            decide(detector, label, total, &verdict);
            if (detector->has_probability) {
                verdict.probability = probability_of(detector, seen, box, index, label);
            }
        } else {
            verdict.problem = BAD_MAPS;
        }
    }
    return verdict;
}

static bool detector_is_loaded(const plausi_detector *detector) {
    return (detector != NULL) && (detector->internal.seal == DETECTOR_SEAL);
}

static bool all_fit(const plausi_detector *detector, const plausi_input *maps) {
    bool fitting = true;
    for (size_t t = 0U; t < detector->map_count; t++) {
        fitting = fitting && fits(&maps[t], &detector->maps[t]);
    }
    return fitting;
}

static bool can_check(const plausi_detector *detector, const plausi_input *maps, size_t map_count,
                      const plausi_box *boxes, size_t box_count) {
    return detector_is_loaded(detector) && (maps != NULL) && (map_count == detector->map_count) &&
           ((boxes != NULL) || (box_count == 0U));
}

static scene scene_of(const plausi_detector *detector, const plausi_input *maps, const plausi_box *boxes,
                      size_t count) {
    scene seen = {maps, boxes, count, (maps == NULL) || all_fit(detector, maps), 0.0F};
    if (seen.fitting) {
        seen.familiarity = detector->has_probability ? familiarity_of(detector, maps) : 1.0F;
    }
    return seen;
}

float plausi_check_boxes(const plausi_detector *detector, const plausi_input *maps, size_t map_count,
                         const plausi_box *boxes, size_t box_count, plausi_box_verdict *verdicts) {
    const bool ready = can_check(detector, maps, map_count, boxes, box_count);
    scene seen = {NULL, NULL, 0U, false, 0.0F};
    if (ready) {
        seen = scene_of(detector, maps, boxes, box_count);
    }
    for (size_t i = 0U; (verdicts != NULL) && (i < box_count); i++) {
        float odds;
        verdicts[i] = ready ? judge_box(detector, &seen, i, &odds) : unjudged_box(PLAUSI_REASON_FAULT);
    }
    return seen.familiarity;
}

plausi_box_verdict plausi_check_box(const plausi_detector *detector, const plausi_input *maps, size_t map_count,
                                    const plausi_box *box) {
    plausi_box_verdict verdict = unjudged_box(PLAUSI_REASON_FAULT);
    if (can_check(detector, maps, map_count, box, 1U)) {
        const scene seen = scene_of(detector, maps, box, 1U);
        float odds;
        verdict = judge_box(detector, &seen, 0U, &odds);
    }
    return verdict;
}

size_t plausi_find_overlooked(const plausi_detector *detector, const plausi_input *maps, size_t map_count,
                              const plausi_box *boxes, size_t box_count, const plausi_box *candidates,
                              size_t candidate_count, plausi_overlooked *found) {
    size_t count = 0U;
    if (can_check(detector, maps, map_count, boxes, box_count) && detector->has_probability && (candidates != NULL) &&
        (found != NULL)) {
        const scene seen = scene_of(detector, maps, boxes, box_count);
        size_t taken[PLAUSI_MAX_OVERLOOKED] = {0};
        bool more = seen.fitting;
        for (size_t judged = 0U; more && (judged < PLAUSI_MAX_OVERLOOKED); judged++) {
            const size_t next = next_candidate(detector, &seen, candidates, candidate_count, taken, judged);
            more = next < candidate_count;
            taken[judged] = next;
            const float probability = more ? probability_of(detector, &seen, &candidates[next], box_count,
                                                            label_of_box(detector, &candidates[next]))
                                           : NAN;
            if (probability >= detector->internal.chance.least) {
                size_t place = count;
                while ((place > 0U) && (found[place - 1U].probability < probability)) {
                    found[place] = found[place - 1U];
                    place--;
                }
                found[place].candidate = next;
                found[place].probability = probability;
                count++;
            }
        }
    }
    return count;
}

/* ---- Visibility ---- */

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
    const plausi_private_map *map = &detector->internal.maps[t];
    const uint8_t *local = detector->internal.layers[LOCAL];
    const uint32_t channels = inputs_of(local) / 2U;
    const uint32_t cell_step = map->planar ? 1U : map->channels;
    const uint32_t channel_step = map->planar ? (map->height * map->width) : 1U;
    const plausi_type type = (maps == NULL) ? detector->maps[t].type : maps[t].type;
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
            for (uint32_t x = columns[0]; x < columns[1]; x++) {
                const uint32_t index = (channel * channel_step) + (((y * map->width) + x) * cell_step);
                const float value = map_value(detector, maps, t, index);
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
    finish_sums(local, (type == PLAUSI_FLOAT32) ? 1.0F : detector->maps[t].scale, units);
}

static void count_box(const plausi_detector *detector, const plausi_box *box, float *counts) {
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

static plausi_sight estimate(const plausi_detector *detector, const plausi_input *maps, const span *spans,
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
        bool usable = all_fit(detector, maps);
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

/* ---- Loading ---- */

/* These stand in the places of a classifier's sections. A repeated KNOW fills the places that a detector leaves. */
#define DETC TAPS
#define BOXS PROJ
#define DETECTOR_TAGS "KNOWMODLDETCBOXSKNOWRULEKNOWPREPKNOWKNOWKNOWKNOWKNOW"
#define VISIBILITY 1U   /* this and the next are bits among the parts of BOXS */
#define PROBABILITY 2U
#define PARTS 3U
#define MAX_TESTS 16U
#define INPUT_FIELD 76U /* the offset of the input's tensor in MODL */
#define SELF_TEST 7U    /* numbers */

static float take_share(reader *r) {
    const float share = take_real(r);
    require(r, (share >= 0.0F) && (share <= 1.0F));
    return share;
}

/* Your own code decodes the boxes, so these fields of DETC are only checked. */
static void read_decoding(reader *r) {
    (void)take_number(r, 0U, 5U); /* the family */
    (void)take_number(r, 0U, 2U); /* the order of a box's numbers */
    (void)take_number(r, 0U, 1U); /* in pixels */
    (void)take_number(r, 0U, 1U); /* transposed */
    (void)take_share(r);          /* the confidence threshold */
    (void)take_share(r);          /* the IoU of NMS */
    (void)take_floats(r, 6U);     /* the fingerprint */
    for (uint32_t left = take_number(r, 1U, 16U); left > 0U; left--) {
        plausi_tensor output = {{"", 0U}, 0U, PLAUSI_FLOAT32, 0.0F, 0};
        plausi_private_tensor unused;
        uint32_t count = 1U;
        require(r, take_tensor(r, MAX_MAP_VALUES, &output, &unused) == 0U);
        for (uint32_t axes = take_number(r, 0U, 6U); axes > 0U; axes--) {
            count *= take_number(r, 1U, MAX_MAP_VALUES / count);
        }
        require(r, count == output.count);
    }
}

/* Returns the channels of all the maps. */
static uint32_t read_maps(reader *r, plausi_detector *detector) {
    uint32_t width = 0U;
    detector->map_count = take_number(r, 1U, PLAUSI_MAX_MAPS);
    for (size_t t = 0U; t < detector->map_count; t++) {
        const uint8_t *field = r->at;
        plausi_private_tensor unused;
        const uint32_t channels = take_tensor(r, MAX_MAP_VALUES, &detector->maps[t], &unused);
        require(r, (channels >= 1U) && (channels <= MAX_CHANNELS));
        if (r->ok) {
            const plausi_private_map map = {u32_at(field, 0U) == 1U, channels, u32_at(field, 3U), u32_at(field, 4U)};
            detector->internal.maps[t] = map;
            width += channels;
        }
    }
    return width;
}

static void read_visibility(reader *r, plausi_detector *detector) {
    const uint32_t t = take_number(r, 0U, (uint32_t)detector->map_count - 1U);
    const uint32_t channels = take_number(r, 1U, fewer(detector->internal.maps[t].channels, MAX_SIGHT_CHANNELS));
    const uint32_t units = take_number(r, 1U, MAX_UNITS);
    detector->internal.sight_map = t;
    detector->internal.layers[LOCAL] = take_linear(r, 2U * channels, units);
    detector->internal.layers[OVERALL] = take_linear(r, units + COUNTS, units + CAUSES + 1U);
    detector->internal.layers[MIX] = take_linear(r, units, units);
    detector->internal.layers[KEPT] = take_linear(r, units, 1U);
    detector->internal.places = take_floats(r, PLAUSI_REGIONS * units);
    detector->internal.shares = r->at;
    for (uint32_t region = 0U; region < PLAUSI_REGIONS; region++) {
        (void)take_share(r);
    }
    detector->internal.named_from = take_floats(r, CAUSES);
    (void)take_real(r); /* the mean error */
    detector->internal.sight_test = take_real(r);
}

static void read_probability(reader *r, plausi_detector *detector, uint32_t width) {
    const uint32_t t = take_number(r, 0U, (uint32_t)detector->map_count - 1U);
    const uint32_t channels = take_number(r, 1U, fewer(detector->internal.maps[t].channels, MAX_SIGHT_CHANNELS));
    const uint32_t units = take_number(r, 1U, MAX_UNITS);
    detector->internal.chance.map = t;
    detector->internal.chance.channels = channels;
    detector->internal.chance.usual = take_floats(r, 2U * channels);
    detector->internal.chance.hidden = take_linear(r, width, units);
    detector->internal.chance.context = take_linear(r, CONTEXT, units);
    detector->internal.chance.starts = take_floats(r, detector->internal.labels * units);
    detector->internal.chance.out = take_floats(r, units + 1U);
    detector->internal.chance.plain = take_floats(r, detector->internal.labels * CONTEXT);
    detector->internal.chance.lowest = take_share(r);
    detector->internal.chance.least = take_share(r);
    detector->internal.chance.tests = take_floats(r, detector->internal.test_count);
}

/* A released DETC is BOXS with no further part. Its RULE holds the highest limit, and its threshold is 0. */
static void read_detector(reader *r, plausi_detector *detector) {
    const bool released = r->entries[DETC] != NULL;
    const uint8_t *entry = r->entries[released ? DETC : BOXS];
    const float highest_limit = released ? detector->threshold : INFINITY;
    turn_to(r, entry);
    if (released) {
        require(r, r->entries[BOXS] == NULL);
        detector->threshold = 0.0F;
        read_decoding(r);
    } else {
        const uint32_t parts = take_number(r, 0U, PARTS);
        const uint32_t size = take_number(r, 4U, ANY); /* of the decoding, which begins with the confidence */
        detector->has_visibility = (parts & VISIBILITY) != 0U;
        detector->has_probability = (parts & PROBABILITY) != 0U;
        detector->internal.chance.deployed = take_share(r);
        (void)take(r, size - 4U);
    }
    const uint32_t width = read_maps(r, detector);
    const uint32_t labels = take_number(r, 1U, MAX_LABELS);
    const uint32_t units = take_number(r, 1U, MAX_UNITS);
    detector->internal.labels = labels;
    detector->internal.label_of = take(r, 2U * detector->internal.classes);
    for (uint32_t c = 0U; r->ok && (c < detector->internal.classes); c++) {
        const uint32_t label = u16_at(detector->internal.label_of, c);
        r->ok = (label < labels) || (label == NO_CLASS);
    }
    detector->internal.label_names = take_texts(r, labels);
    detector->internal.limits = r->at;
    for (uint32_t label = 0U; label < labels; label++) {
        require(r, take_real(r) <= highest_limit);
    }
    for (uint32_t label = 0U; label < labels; label++) {
        (void)take_share(r); /* its bound */
    }
    detector->internal.hidden = take_linear(r, width, units);
    detector->internal.heads = take_linear(r, units, (2U * labels) + 1U);
    detector->internal.odds = take_floats(r, 2U * labels * TERMS); /* with the baseline's */
    detector->internal.test_count = take_number(r, 1U, MAX_TESTS);
    detector->internal.tests = take_floats(r, SELF_TEST * detector->internal.test_count);
    (void)take_floats(r, 32U * (uint32_t)detector->map_count); /* the probe */
    if (detector->has_visibility) {
        read_visibility(r, detector);
    }
    if (detector->has_probability) {
        read_probability(r, detector, width);
    }
    turn_to(r, entry); /* only to leave it */
}

static bool needs_unknown_part(const reader *r) {
    const uint8_t *entry = r->entries[BOXS];
    return (entry != NULL) && (u32_at(entry, 3U) > 0U) && (u32_at(&r->file[u32_at(entry, 2U)], 0U) > PARTS);
}

/* KNOW, MODL, PREP and RULE are read as a classifier's are. */
static void read_shared_sections(reader *r, plausi_detector *detector) {
    plausi_monitor shared;
    const plausi_private *m = &shared.internal;
    (void)memset(&shared, 0, sizeof shared);
    r->entries[TRAK] = NULL;
    read_knowledge(r, &shared.internal);
    (void)read_model(r, &shared, MAX_MAP_VALUES);
    read_rule(r, &shared);
    if (r->ok) {
        const uint8_t *input = &r->file[u32_at(r->entries[MODL], 2U) + INPUT_FIELD];
        detector->input_height = u32_at(input, 3U);
        detector->input_width = u32_at(input, 4U);
    }
    if (r->ok && (r->entries[PREP] != NULL)) {
        const uint8_t *preprocessing = &r->file[u32_at(r->entries[PREP], 2U)];
        r->ok = u32_at(preprocessing, 0U) != 1U; /* no crop */
    }
    detector->threshold = shared.threshold;
    detector->internal.classes = m->classes;
    detector->internal.ids = m->ids;
    detector->internal.names = m->names;
}

static bool passes_box_tests(const plausi_detector *detector) {
    float counts[COUNTS] = {0};
    plausi_box boxes[MAX_TESTS] = {0};
    bool passed = true;
    for (uint32_t i = 0U; i < detector->internal.test_count; i++) {
        const uint8_t *test = &detector->internal.tests[4U * SELF_TEST * i];
        const float id = f32_at(test, 5U);
        const int32_t whole = ((id >= 0.0F) && (id < 2147483648.0F)) ? (int32_t)id : -1;
        const plausi_box box = {f32_at(test, 0U), f32_at(test, 1U), f32_at(test, 2U),
                                f32_at(test, 3U), f32_at(test, 4U), ((float)whole < id) ? -1 : whole};
        boxes[i] = box;
        count_box(detector, &box, counts);
    }
    const scene seen = scene_of(detector, NULL, boxes, detector->internal.test_count);
    for (uint32_t i = 0U; passed && (i < detector->internal.test_count); i++) {
        const float due = f32_at(detector->internal.tests, (SELF_TEST * i) + 6U);
        float odds = 0.0F;
        const plausi_box_verdict verdict = judge_box(detector, &seen, i, &odds);
        const float chance =
            detector->has_probability ? f32_at(detector->internal.chance.tests, i) : verdict.probability;
        passed = (fabsf(odds - due) <= (2e-3F * at_least(fabsf(due), 1.0F))) &&
                 (fabsf(verdict.probability - chance) <= 2e-3F);
    }
    if (passed && detector->has_visibility) {
        const span whole[2] = {{0.0F, 1.0F}, {0.0F, 1.0F}};
        const plausi_sight sight = estimate(detector, NULL, whole, counts);
        passed = fabsf(sight.visibility - detector->internal.sight_test) <= 2e-3F;
    }
    return passed;
}

plausi_status plausi_load_detector(plausi_detector *detector, const void *file, size_t size) {
    plausi_status status = PLAUSI_ERROR_ARGUMENT;
    if (detector != NULL) {
        reader r = {0};
        r.ok = true;
        r.file = file;
        (void)memset(detector, 0, sizeof *detector);
        if (file != NULL) {
            status = check_header(r.file, size);
        }
        if (status == PLAUSI_LOADED) {
            status = find_sections(&r, (uint32_t)size, DETECTOR_TAGS);
        }
        if ((status == PLAUSI_LOADED) && needs_unknown_part(&r)) {
            status = PLAUSI_ERROR_UNKNOWN_SECTION;
        }
        if (status == PLAUSI_LOADED) {
            read_shared_sections(&r, detector);
            read_detector(&r, detector);
            status = r.ok ? PLAUSI_LOADED : PLAUSI_ERROR_DAMAGED;
        }
        if (status == PLAUSI_LOADED) {
            status = passes_box_tests(detector) ? PLAUSI_LOADED : PLAUSI_ERROR_SELF_TEST;
        }
        if (status == PLAUSI_LOADED) {
            detector->internal.seal = DETECTOR_SEAL;
        } else {
            (void)memset(detector, 0, sizeof *detector);
        }
    }
    return status;
}

/* ---- Words ---- */

static void put_box_judgement(writer *w, const plausi_detector *detector, const plausi_box_verdict *verdict) {
    const bool own = verdict->likeness == u16_at(detector->internal.label_of, verdict->row);
    say(w, verdict->accepted ? (own ? " accepted: " : " accepted, although ") : " rejected: ");
    say(w, "it looks like ");
    for (size_t i = 0U; i < verdict->looks_like.size; i++) {
        put_byte(w, verdict->looks_like.bytes[i]);
    }
    if (!verdict->accepted) {
        if (verdict->evidence == PLAUSI_EVIDENCE_APPEARANCE) {
            say(w, own ? ", but only faintly; its appearance" : "; its appearance");
        } else {
            say(w, own ? ", but " : ", and ");
            say(w, (verdict->evidence == PLAUSI_EVIDENCE_SIZE) ? "its size does not fit its place; its size"
                                                               : "the detector is unsure; its confidence");
        }
        say(w, " weighed most");
    }
}

size_t plausi_explain_box(const plausi_detector *detector, const plausi_box_verdict *verdict, char *text, size_t size) {
    static const char *const problems[MISFIT + 1U] = {
        "a check needs a loaded monitor, a box and an input for each map",
        "its box or its confidence holds NaN or infinity",
        "its confidence is outside 0 to 1",
        "its class is not one of the model's",
        "its box is empty or lies outside the frame",
        "the model's feature maps hold NaN, infinity or only zeros at its place",
        "an input has the wrong count or type",
    };
    writer w = {text, (text == NULL) ? 0U : size, 0U};
    const bool named = detector_is_loaded(detector) && (verdict != NULL) && (verdict->row < detector->internal.classes);
    if (named) {
        put(&w, text_at(detector->internal.names, verdict->row));
    } else {
        say(&w, "box");
    }
    if (named && (verdict->reason == PLAUSI_REASON_UNMONITORED)) {
        say(&w, " not judged: the monitor's data has no label for this class");
    } else if (named && is_finite(verdict->score)) {
        put_box_judgement(&w, detector, verdict);
    } else {
        say(&w, " rejected: ");
        say(&w, problems[(verdict == NULL) ? 0U : fewer(verdict->problem, MISFIT)]);
    }
    return finish_text(&w);
}
