/* The rule for a box.
 * SPDX-License-Identifier: Apache-2.0 */
#include "boxes.h"

#define FIRST_SIZE_TERM 3U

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
    verdict->label = label;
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
        false, reason, -1, INFINITY, PLAUSI_EVIDENCE_CONFIDENCE, {"", 0U}, NAN, 0U, NO_CLASS, NO_CLASS, NO_CLASS};
    return verdict;
}

/* The verdict is bad input until every test has passed. `odds` is left alone unless the box is judged. */
SHARED plausi_box_verdict judge_box(const plausi_detector *detector, const scene *seen, size_t index, float *odds) {
    const plausi_box *box = &seen->boxes[index];
    plausi_box_verdict verdict = unjudged_box(PLAUSI_REASON_BAD_INPUT);
    verdict.row = row_of(detector->internal.ids, detector->internal.classes, box->class_id);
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
