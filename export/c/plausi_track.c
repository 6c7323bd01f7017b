/* The rules by which the verdicts of its crops or boxes decide a track. They are in plausi's docs/tracks.md.
 * SPDX-License-Identifier: Apache-2.0 */
#include "plausi_boxes.h"
#include "plausi_values.h"

#define ONE 4U /* an accepted crop's part of the lead, which is in quarters */
#define CONFIRM 3U
#define PATIENCE 10U /* from this frame on, a track with no lead is rejected */
#define MISSES 5U    /* rejections in a row that end a confirmation */

/* All in quarters. */
typedef struct {
    uint32_t most;    /* the highest lead */
    uint32_t doubt;   /* what a rejected crop takes from the lead */
    uint32_t dissent; /* what an accepted crop of another class takes */
} rule_sizes;

/* What one verdict tells a track. */
typedef struct {
    plausi_reason reason; /* a fault for any failure of the model, and bad input only for one of the box */
    int32_t class_id;
    uint32_t key; /* the class or the label that it votes for */
} vote;

static void lose(plausi_track *track, uint32_t quarters) { track->lead -= fewer(track->lead, quarters); }

/* Stops reporting a class. A rejected track stays rejected. */
static void withdraw(plausi_track *track) {
    if (track->state != PLAUSI_TRACK_REJECTED) {
        track->state = PLAUSI_TRACK_PENDING;
    }
}

static void add_accept(plausi_track *track, const rule_sizes *sizes, uint32_t key) {
    bool confirmed = false;
    track->misses = 0U;
    if (track->leader == (key + 1U)) {
        track->lead = fewer(track->lead + ONE, sizes->most);
        track->streak = fewer(track->streak + 1U, CONFIRM);
        const bool enough = (track->lead >= (CONFIRM * ONE)) && (track->streak == CONFIRM);
        confirmed = enough || (track->state == PLAUSI_TRACK_CONFIRMED);
    } else if (track->lead >= sizes->dissent) {
        lose(track, sizes->dissent);
        track->streak = 0U;
    } else {
        track->leader = key + 1U;
        track->lead = ONE;
        track->streak = 1U;
    }
    if (confirmed) {
        track->state = PLAUSI_TRACK_CONFIRMED;
    } else {
        withdraw(track);
    }
}

static void add_vote(plausi_track *track, const rule_sizes *sizes, vote cast) {
    track->frames = fewer(track->frames + 1U, PATIENCE);
    if (cast.reason == PLAUSI_REASON_OK) {
        add_accept(track, sizes, cast.key);
        track->class_id = cast.class_id;
    } else if (cast.reason == PLAUSI_REASON_UNMONITORED) {
        lose(track, sizes->dissent);
        track->streak = 0U;
        track->state = PLAUSI_TRACK_UNMONITORED;
        track->class_id = cast.class_id;
    } else if (cast.reason == PLAUSI_REASON_FAULT) {
        (void)memset(track, 0, sizeof *track);
    } else {
        lose(track, sizes->doubt);
        track->misses = fewer(track->misses + ((cast.reason == PLAUSI_REASON_BAD_INPUT) ? 2U : 1U), MISSES);
        if ((track->misses == MISSES) || (track->state == PLAUSI_TRACK_UNMONITORED)) {
            withdraw(track);
        }
    }
    if ((track->lead == 0U) && (track->state != PLAUSI_TRACK_UNMONITORED)) {
        track->state = (track->frames == PATIENCE) ? PLAUSI_TRACK_REJECTED : PLAUSI_TRACK_PENDING;
    }
}

static plausi_track_verdict update(plausi_track *track, plausi_track_rule rule, vote cast) {
    static const rule_sizes steady = {8U * ONE, 1U, ONE};
    static const rule_sizes changing = {3U * ONE, ONE, 4U * ONE}; /* the dissent is above any lead */
    plausi_track_verdict verdict = {PLAUSI_TRACK_PENDING, -1};
    if (track != NULL) {
        if (rule == PLAUSI_TRACK_STEADY) {
            add_vote(track, &steady, cast);
        } else if (rule == PLAUSI_TRACK_CHANGING) {
            add_vote(track, &changing, cast);
        } else {
            (void)memset(track, 0, sizeof *track);
        }
        verdict.state = track->state;
        if ((track->state == PLAUSI_TRACK_CONFIRMED) || (track->state == PLAUSI_TRACK_UNMONITORED)) {
            verdict.class_id = track->class_id;
        }
    }
    return verdict;
}

plausi_track_verdict plausi_track_crop(plausi_track *track, plausi_track_rule rule, const plausi_verdict *verdict) {
    vote cast = {PLAUSI_REASON_FAULT, -1, 0U};
    if ((verdict != NULL) && (verdict->reason != PLAUSI_REASON_BAD_INPUT)) { /* which only the tensors can cause */
        cast.reason = verdict->reason;
        cast.class_id = verdict->class_id;
        cast.key = (uint32_t)verdict->class_id;
    }
    return update(track, rule, cast);
}

plausi_track_verdict plausi_track_box(plausi_track *track, plausi_track_rule rule, const plausi_box_verdict *verdict) {
    vote cast = {PLAUSI_REASON_FAULT, -1, 0U};
    if (verdict != NULL) {
        const uint32_t problem = verdict->problem;
        const bool in_model = (problem == NOT_FINITE) || (problem == BAD_MAPS) || (problem == MISFIT);
        cast.reason = in_model ? PLAUSI_REASON_FAULT : verdict->reason;
        cast.class_id = verdict->class_id;
        cast.key = verdict->label;
    }
    return update(track, rule, cast);
}
