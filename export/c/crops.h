/* Private: what the files for a classifier share.
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef PLAUSI_CROPS_PRIVATE_H
#define PLAUSI_CROPS_PRIVATE_H

#include "plausi_values.h"

#define FIRST_SIGNAL 2U /* the softmax and the distance come before the heads' signals */
#define SIGNALS 5U      /* of each head */

/* The ids of the signals that an adapted score may use. */
#define EXPORTED_SCORE 0U
#define OWN_MATCH 1U
#define OTHER_MATCHES 2U
#define UNKNOWN_MATCH 3U
#define FIELD_MATCH 4U
#define FIELD_SIGNALS 5U

/* A frame comes from the caller's inputs or, where they are null, from a self-test's seed. */
typedef struct {
    const plausi_input *inputs;
    uint32_t seed;
} frame;

static inline uint32_t choice_of(const plausi_private *m, uint32_t row, uint32_t group) {
    return u16_at(m->choices, (row * m->groups) + group);
}

/* crops_linear.c */
SHARED float sum_of_squares(const float *x, size_t count);
SHARED float top_of(const float *x, uint32_t count);
SHARED void add_rows(const plausi_private *m, const uint8_t *linear, uint32_t first, const float *x, uint32_t count,
                     float *restrict sums);
SHARED void apply(const plausi_private *m, const uint8_t *linear, const float *x, float *sums);
SHARED float one_output(const uint8_t *linear, const float *x, size_t column);

/* crops_features.c */
SHARED bool read_logits(plausi_monitor *monitor, const frame *from);
SHARED bool project(plausi_monitor *monitor, const frame *from, uint32_t t);

/* crops_rule.c */
SHARED plausi_verdict judge(plausi_monitor *monitor, const frame *from);

#endif
