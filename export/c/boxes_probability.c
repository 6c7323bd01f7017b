/* The rule for probability, and the search for overlooked boxes.
 * SPDX-License-Identifier: Apache-2.0 */
#include "boxes.h"

#define APART 0.3001F /* the IoU up to which a candidate is not taken for another box's object */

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
SHARED float probability_of(const plausi_detector *detector, const scene *seen, const plausi_box *box, size_t index,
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
