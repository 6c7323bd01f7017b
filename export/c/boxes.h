/* Private: what the files for a detector share.
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef PLAUSI_BOXES_PRIVATE_H
#define PLAUSI_BOXES_PRIVATE_H

#include "plausi_boxes.h"
#include "plausi_values.h"

#define MAX_UNITS 64U
#define TERMS 14U /* of a label's odds: a constant, two for the confidence, and the rest for size and place */
#define CONTEXT 18U /* the terms, and four ways in which more confident boxes overlap a box */
#define COUNTS 4U /* of a frame's boxes, each from another confidence */
#define CAUSES 5U
#define LOCAL 0U /* the layers of the visibility */
#define OVERALL 1U
#define MIX 2U
#define KEPT 3U

/* A box's span along one axis, clipped to the input, in shares of it. */
typedef struct {
    float low;
    float high;
} span;

/* One frame's maps and boxes. Where `maps` is null, they are the self-test's. */
typedef struct {
    const plausi_input *maps;
    const plausi_box *boxes;
    size_t count;
    bool fitting; /* the maps have the right counts and types */
    float familiarity;
} scene;

static inline bool detector_is_loaded(const plausi_detector *detector) {
    return (detector != NULL) && (detector->internal.seal == DETECTOR_SEAL);
}

static inline plausi_type type_of(const plausi_detector *detector, const plausi_input *maps, uint32_t t) {
    return (maps == NULL) ? detector->maps[t].type : maps[t].type;
}

/* A value of map t, less its zero point. Where `maps` is null, it is the self-test's. */
static inline float map_value(const plausi_detector *detector, const plausi_input *maps, uint32_t t, uint32_t index) {
    const plausi_type type = type_of(detector, maps, t);
    const float value = (maps == NULL) ? made_up_value(type, t, index) : raw_value(&maps[t], index);
    return (type == PLAUSI_FLOAT32) ? value : (value - (float)detector->maps[t].zero_point);
}

/* What turns such values into real ones. */
static inline float scale_of(const plausi_detector *detector, const plausi_input *maps, uint32_t t) {
    return (type_of(detector, maps, t) == PLAUSI_FLOAT32) ? 1.0F : detector->maps[t].scale;
}

/* The weight of all evidence but the confidence. */
static inline float trust_in(const scene *seen) { return 0.5F + (0.5F * seen->familiarity); }

/* boxes_features.c */
SHARED span span_of(float start, float length, uint32_t size);
SHARED void spans_of(const plausi_detector *detector, const plausi_box *box, span *spans);
SHARED bool read_units(const plausi_detector *detector, const plausi_input *maps, const plausi_box *box,
                       const uint8_t *hidden, float *units);
SHARED float head_output(const uint8_t *heads, const float *units, uint32_t output);
SHARED void terms_of(const plausi_detector *detector, const plausi_box *box, float *terms);
SHARED float weighted(const uint8_t *weights, const float *values, uint32_t first, uint32_t end);
SHARED uint32_t problem_of(const plausi_detector *detector, const plausi_box *box, bool known);
SHARED uint32_t label_of_box(const plausi_detector *detector, const plausi_box *box);
SHARED bool can_check(const plausi_detector *detector, const plausi_input *maps, size_t map_count,
                      const plausi_box *boxes, size_t box_count);
SHARED scene scene_of(const plausi_detector *detector, const plausi_input *maps, const plausi_box *boxes,
                      size_t count);

/* boxes_rule.c */
SHARED plausi_box_verdict judge_box(const plausi_detector *detector, const scene *seen, size_t index, float *odds);

/* boxes_probability.c */
SHARED float probability_of(const plausi_detector *detector, const scene *seen, const plausi_box *box, size_t index,
                            uint32_t label);

/* boxes_visibility.c */
SHARED void count_box(const plausi_detector *detector, const plausi_box *box, float *counts);
SHARED plausi_sight estimate(const plausi_detector *detector, const plausi_input *maps, const span *spans,
                             const float *counts);

#endif
