/* Explains the verdict on a box.
 * SPDX-License-Identifier: Apache-2.0 */
#include "boxes.h"
#include "words.h"

static void put_box_judgement(writer *w, const plausi_detector *detector, const plausi_box_verdict *verdict) {
    const bool own = verdict->likeness == verdict->label;
    say(w, verdict->accepted ? (own ? " accepted: " : " accepted, although ") : " rejected: ");
    say(w, "it looks like ");
    if (verdict->likeness < detector->internal.labels) {
        put(w, text_at(detector->internal.label_names, verdict->likeness));
    } else {
        say(w, "background");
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
