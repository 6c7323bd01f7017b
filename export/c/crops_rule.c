/* The rule for a crop.
 * SPDX-License-Identifier: Apache-2.0 */
#include "crops.h"

#ifdef ROOMY
#define SIGNAL_ROOM 64U /* whole vectors */
#else
#define SIGNAL_ROOM 50U
#endif
#define FLOOR 1e-4F /* keeps a logarithm finite */
#define MARKED_SCORE 1000.0F

/* log(p / (1 - p)) of the softmax, which never saturates. It spoils the logits. */
static float log_odds(plausi_private *m, uint32_t chosen) {
    float *logits = m->along;
    const size_t classes = m->classes;
    if (m->probabilities) {
        for (size_t c = 0U; c < classes; c++) {
            logits[c] = logarithm(at_least(logits[c], 1e-30F));
        }
    }
    const float own = logits[chosen];
    logits[chosen] = -INFINITY;
    const float rival = top_of(logits, m->classes);
    for (size_t c = 0U; c < classes; c++) {
        logits[c] = at_least(logits[c] - rival, -30.0F);
    }
    for (size_t c = 0U; c < classes; c++) {
        logits[c] = exponential(0.5F * logits[c]); /* squared below */
    }
    return own - rival - logarithm(sum_of_squares(logits, classes));
}

/* 1 - cos(reading, the predicted class's prototype). Not finite after an overflow. */
static float distance(const plausi_private *m) {
    const float squares = sum_of_squares(m->reading, m->values);
    float shared = 0.0F;
    uint32_t start = 0U;
    for (uint32_t g = 0U; g < m->groups; g++) {
        shared += m->reading[start + choice_of(m, m->predicted, g)];
        start += u32_at(m->sizes, g);
    }
    const float cosine = (squares == 0.0F) ? 0.0F : (shared / (sqrtf(squares) * sqrtf((float)m->groups)));
    const float apart = 1.0F - cosine;
    return is_finite(squares) ? apart : squares;
}

static float floored_log(float x) { return logarithm(at_least(x, 0.0F) + FLOOR); }

/* The signals of the tap that was projected last. */
static void compare(plausi_private *m, const plausi_private_tensor *tap, float *signals) {
    const uint32_t axes = inputs_of(tap->directions);
    const float length = sqrtf(sum_of_squares(m->embedding, axes) + FLOOR);
    apply(m, tap->directions, m->embedding, m->along);
    signals[0] = floored_log(1.0F - (m->along[m->predicted] / length));
    m->along[m->predicted] = -INFINITY;
    signals[1] = floored_log(1.0F - (top_of(m->along, m->classes) / length));
    signals[2] = logarithm(m->length);
    signals[3] = m->embedding[axes];
    signals[4] = one_output(tap->templates, &m->embedding[axes + 1U], m->predicted);
}

/* Whether the matches lie near those of a crop that a reviewer marked as an error. */
static bool is_marked(const plausi_private *m) {
    const uint32_t count = u32_at(m->marked, 0U);
    const uint32_t size = outputs_of(m->matcher);
    const uint8_t *crop = &m->marked[4U + padded(2U * count)];
    bool found = false;
    for (uint32_t c = 0U; !found && (c < count); c++) {
        if (u16_at(m->marked, 2U + c) == m->predicted) {
            float squares = 0.0F;
            for (uint32_t i = 0U; i < size; i++) {
                const float apart = m->matches[i] - f32_at(crop, 1U + i);
                squares += apart * apart;
            }
            found = squares <= f32_at(crop, 0U);
        }
        crop = &crop[4U * (1U + size)];
    }
    return found;
}

/* Gives the adapted score from m->matches, or NaN. */
static float adapted(plausi_private *m, float exported) {
    const uint32_t last = outputs_of(m->matcher) - 1U;
    const uint32_t used = u32_at(m->adaptation, 0U); /* the signals' ids follow, and then two rows of coefficients */
    float signals[FIELD_SIGNALS];
    signals[EXPORTED_SCORE] = exported;
    signals[OWN_MATCH] = m->matches[m->predicted];
    m->matches[m->predicted] = 0.0F;
    signals[OTHER_MATCHES] = floored_log(sum_of_squares(m->matches, last));
    m->matches[m->predicted] = signals[OWN_MATCH];
    signals[UNKNOWN_MATCH] = top_of(&m->matches[m->classes], m->subjects + 1U);
    signals[FIELD_MATCH] = m->matches[last];
    float error = f32_at(m->adaptation, 1U + used);
    float in_field = f32_at(m->adaptation, 2U + (2U * used));
    for (uint32_t i = 1U; i <= used; i++) {
        const float value = signals[u32_at(m->adaptation, i)];
        error += f32_at(m->adaptation, 1U + used + i) * value;
        in_field += f32_at(m->adaptation, 2U + (2U * used) + i) * value;
    }
    float score = NAN;
    if (is_finite(error) && is_finite(in_field)) {
        score = exported + ((error - exported) * logistic(in_field));
        if (is_marked(m)) {
            score = at_least(score, MARKED_SCORE);
        }
    }
    return score;
}

/* The fused score, or NaN. The logits have been read, and the first tap has been projected.
 * It leaves the novelty's levels, if any, in `embedding`. */
static float fuse(plausi_monitor *monitor, const frame *from, uint32_t chosen, float apart) {
    plausi_private *m = &monitor->internal;
    const uint32_t total = FIRST_SIGNAL + (SIGNALS * ((uint32_t)monitor->tensor_count - 1U));
    float signals[SIGNAL_ROOM]; /* and then each head's last output */
    signals[0] = log_odds(m, chosen);
    signals[1] = floored_log(apart);
    uint32_t count = FIRST_SIGNAL;
    uint32_t embedded = 0U;
    uint32_t filled = 0U;
    bool usable = true;
    start_sums(m->decoder, m->reading);
    if (m->matcher != NULL) {
        start_sums(m->matcher, m->matches);
    }
    for (uint32_t t = 1U; usable && (t < monitor->tensor_count); t++) {
        if (t > 1U) {
            usable = project(monitor, from, t);
        }
        const uint32_t axes = inputs_of(m->tensors[t].directions);
        const uint32_t outputs = outputs_of(m->tensors[t].projection);
        compare(m, &m->tensors[t], &signals[count]);
        signals[(total + t) - 1U] = m->embedding[outputs - 1U];
        add_rows(m, m->decoder, embedded, m->embedding, axes, m->reading);
        if (m->matcher != NULL) {
            add_rows(m, m->matcher, filled, m->embedding, outputs, m->matches);
        }
        count += SIGNALS;
        embedded += axes;
        filled += outputs;
    }
    finish_sums(m->decoder, 1.0F, m->reading);
    float mistake = f32_at(m->coefficients, 0U);
    float outlier = f32_at(m->coefficients, 1U + count);
    for (uint32_t i = 0U; i < count; i++) {
        mistake += f32_at(m->coefficients, 1U + i) * signals[i];
        outlier += f32_at(m->coefficients, 2U + count + i) * signals[i];
    }
    float score = NAN;
    if (usable && is_finite(mistake) && is_finite(outlier)) {
        const float higher = at_least(mistake, outlier);
        score = higher + logarithm(1.0F + exponential(at_least(at_most(mistake, outlier) - higher, -30.0F)));
        if (m->novelty != NULL) {
            apply(m, m->novelty, signals, m->embedding);
        }
        if (m->matcher != NULL) {
            finish_sums(m->matcher, 1.0F, m->matches);
            score = adapted(m, score);
        }
    }
    return score;
}

/* Leaves the value seen in group g in embedding[g], as an index that is past the group's values for "other". Leaves its
 * lead over the next, capped at 1, in reading[g]. Neither place is needed by a later group. */
static void see(plausi_private *m) {
    uint32_t start = 0U;
    for (uint32_t g = 0U; g < m->groups; g++) {
        const uint32_t size = u32_at(m->sizes, g);
        float *group = &m->reading[start];
        const uint32_t choice = highest(group, size);
        const float top = group[choice];
        const float other = (m->novelty == NULL) ? -INFINITY : m->embedding[start + choice];
        group[choice] = other;
        const float second = top_of(group, size);
        m->reading[g] = at_most(fabsf(top - second), 1.0F);
        m->embedding[g] = (float)((other > top) ? size : choice);
        start += size;
    }
}

static uint32_t mismatches(const plausi_private *m, uint32_t row) {
    uint32_t count = 0U;
    for (uint32_t g = 0U; g < m->groups; g++) {
        count += ((uint32_t)m->embedding[g] == choice_of(m, row, g)) ? 0U : 1U;
    }
    return count;
}

static uint32_t class_seen(const plausi_private *m) {
    uint32_t row = 0U;
    while ((row < m->classes) && (mismatches(m, row) > 0U)) {
        row++;
    }
    return (row < m->classes) ? row : NO_CLASS;
}

/* The number of the named subject that matches best of all, and well enough, or NO_CLASS. */
static uint32_t subject_seen(const plausi_private *m) {
    uint32_t subject = NO_CLASS;
    if (m->matcher != NULL) {
        const uint32_t best = highest(m->matches, m->classes + m->subjects + 1U);
        const float least = f32_at(m->adaptation, 3U + (3U * u32_at(m->adaptation, 0U)));
        if ((best >= m->classes) && (best < (m->classes + m->subjects)) && (m->matches[best] >= least)) {
            subject = best - m->classes;
        }
    }
    return subject;
}

static plausi_verdict unjudged(plausi_reason reason) {
    const plausi_verdict verdict = {false, false, reason, -1, INFINITY, INFINITY};
    return verdict;
}

/* The verdict is bad input until every test has passed. */
SHARED plausi_verdict judge(plausi_monitor *monitor, const frame *from) {
    plausi_private *m = &monitor->internal;
    plausi_verdict verdict = unjudged(PLAUSI_REASON_BAD_INPUT);
    float apart = NAN;
    float score = NAN;
    m->predicted = NO_CLASS;
    if (read_logits(monitor, from)) {
        const uint32_t chosen = highest(m->along, m->classes);
        m->predicted = u16_at(m->order, chosen);
        verdict.class_id = (int32_t)u32_at(m->ids, m->predicted);
        if (project(monitor, from, 1U)) {
            apart = distance(m);
            score = apart;
            if (m->score == FUSED) {
                score = fuse(monitor, from, chosen, apart);
            }
            if ((m->offsets != NULL) && (from->inputs != NULL)) { /* a self-test has none */
                score += f32_at(m->offsets, m->predicted);
            }
        }
    }
    if (is_finite(score) && is_finite(apart)) {
        see(m);
        const uint32_t wrong = mismatches(m, m->predicted);
        verdict.consistent = wrong == 0U;
        verdict.distance = apart;
        verdict.score = (m->score == ATTRIBUTES) ? (float)wrong : score;
        verdict.accepted = verdict.score <= monitor->threshold;
        m->other = subject_seen(m);
        if (verdict.accepted) {
            verdict.reason = PLAUSI_REASON_OK;
        } else if (m->other != NO_CLASS) {
            verdict.reason = PLAUSI_REASON_UNKNOWN_SUBJECT;
            verdict.consistent = false;
        } else if (verdict.consistent) {
            verdict.reason = PLAUSI_REASON_LOW_CONFIDENCE;
        } else {
            m->other = class_seen(m);
            verdict.reason = (m->other == NO_CLASS) ? PLAUSI_REASON_INVALID_ATTRIBUTES : PLAUSI_REASON_OTHER_CLASS;
        }
    }
    return verdict;
}

plausi_verdict plausi_check(plausi_monitor *monitor, const plausi_input *inputs, size_t input_count) {
    plausi_verdict verdict = unjudged(PLAUSI_REASON_FAULT);
    if (is_loaded(monitor)) {
        plausi_private *m = &monitor->internal;
        m->predicted = NO_CLASS;
        m->misfit = false;
        if ((inputs != NULL) && (input_count == monitor->tensor_count)) {
            const frame given = {inputs, 0U};
            m->misfit = !all_fit(inputs, monitor->tensors, input_count);
            verdict = m->misfit ? unjudged(PLAUSI_REASON_BAD_INPUT) : judge(monitor, &given);
        }
        m->reason = verdict.reason;
    }
    return verdict;
}
