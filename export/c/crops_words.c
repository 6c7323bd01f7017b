/* Explains the latest verdict on a crop.
 * SPDX-License-Identifier: Apache-2.0 */
#include "crops.h"
#include "words.h"

/* Whether a text begins with `size` bytes. With a `fold` of 32 its ASCII letters count as lower case. */
static bool begins_with(const uint8_t *field, const char *start, uint32_t size, uint8_t fold) {
    bool same = u32_at(field, 0U) >= size;
    for (size_t i = 0U; same && (i < size); i++) {
        same = (field[4U + i] | fold) == (uint8_t)start[i];
    }
    return same;
}

static bool is_word(const uint8_t *field, const char *word, uint32_t size) {
    return (u32_at(field, 0U) == size) && begins_with(field, word, size, 32U);
}

static bool names_a_group(const plausi_private *m, const uint8_t *value) {
    const uint32_t size = u32_at(value, 0U);
    const uint8_t *group = m->group_names;
    bool found = false;
    for (uint32_t g = 0U; !found && (g < m->groups); g++) {
        found = (u32_at(group, 0U) == size) && begins_with(group, (const char *)&value[4], size, 0U);
        group = text_at(group, 1U);
    }
    return found;
}

static bool saw_other(const plausi_private *m, uint32_t group) {
    return (uint32_t)m->embedding[group] == u32_at(m->sizes, group);
}

/* The name of the value that was seen in a group. */
static const uint8_t *value_seen(const plausi_private *m, uint32_t group) {
    static const uint8_t other[9] = {5U, 0U, 0U, 0U, 0x6FU, 0x74U, 0x68U, 0x65U, 0x72U}; /* the text "other" */
    uint32_t start = 0U;
    for (uint32_t g = 0U; g < group; g++) {
        start += u32_at(m->sizes, g);
    }
    return saw_other(m, group) ? other : text_at(m->value_names, start + (uint32_t)m->embedding[group]);
}

/* Of the named subject that was seen: its name, its description, or from 2 on its value in a group. */
static const uint8_t *subject_text(const plausi_private *m, uint32_t index) {
    return text_at(m->subject_texts, (m->other * (2U + m->groups)) + index);
}

static bool was_judged(const plausi_monitor *monitor) {
    const plausi_reason reason = is_loaded(monitor) ? monitor->internal.reason : PLAUSI_REASON_FAULT;
    return (reason != PLAUSI_REASON_BAD_INPUT) && (reason != PLAUSI_REASON_FAULT);
}

bool plausi_seen(const plausi_monitor *monitor, size_t group, plausi_attribute *attribute) {
    const bool known = was_judged(monitor) && (group < monitor->internal.groups) && (attribute != NULL);
    if (known) {
        const plausi_private *m = &monitor->internal;
        const uint32_t g = (uint32_t)group;
        const bool given = (m->reason == PLAUSI_REASON_UNKNOWN_SUBJECT) && (u32_at(subject_text(m, 2U + g), 0U) > 0U);
        attribute->group = text_of(text_at(m->group_names, g));
        attribute->value = text_of(given ? subject_text(m, 2U + g) : value_seen(m, g));
        attribute->clarity = given ? 1.0F : m->reading[g];
    }
    return known;
}

plausi_text plausi_subject(const plausi_monitor *monitor) {
    plausi_text name = {"", 0U};
    if (is_loaded(monitor) && (monitor->internal.reason == PLAUSI_REASON_UNKNOWN_SUBJECT)) {
        name = text_of(subject_text(&monitor->internal, 0U));
    }
    return name;
}

/* Yes, no and none say nothing without their group, and an absence is news only where it was not expected.
 * A value that names a group leaves the word to that group. A phrase that is not empty follows `lead`. */
static void put_phrase(writer *w, const plausi_private *m, uint32_t g, const char *lead) {
    const char *before = "";
    const char *after = "";
    const uint8_t *words = text_at(m->group_names, g);
    const uint8_t *value = value_seen(m, g);
    bool silent = false;
    if (m->reading[g] < 0.3F) {
        after = " unclear";
    } else if (saw_other(m, g)) {
        before = "another ";
    } else if (is_word(value, "yes", 3U)) {
        silent = u32_at(words, 0U) == 0U;
    } else if (is_word(value, "no", 2U) || is_word(value, "none", 4U)) {
        before = (u32_at(value, 0U) == 2U) ? "not " : "no ";
        silent = (uint32_t)m->embedding[g] == choice_of(m, m->predicted, g);
    } else {
        words = value;
        silent = (u32_at(value, 0U) == 0U) || names_a_group(m, value);
    }
    if (!silent) {
        say(w, lead);
        say(w, before);
        put(w, words);
        say(w, after);
    }
}

static void put_subject(writer *w, const plausi_private *m) {
    const uint8_t *description = subject_text(m, 1U);
    say(w, ": this is '");
    put(w, subject_text(m, 0U));
    say(w, "', which the model does not know");
    if (u32_at(description, 0U) > 0U) {
        say(w, " (");
        put(w, description);
        say(w, ")");
    }
}

static void put_sight(writer *w, const plausi_private *m) {
    bool learned = false;
    bool novel = false;
    say(w, ": seen as ");
    const size_t start = w->length;
    for (uint32_t g = 0U; g < m->groups; g++) {
        put_phrase(w, m, g, (w->length > start) ? ", " : "");
        learned = learned || begins_with(text_at(m->group_names, g), "learned ", 8U, 0U);
        novel = novel || saw_other(m, g);
    }
    say(w, (w->length > start) ? "" : "having none of the attributes");
    say(w, learned ? " (learned attributes)" : "");
    if (m->reason == PLAUSI_REASON_OTHER_CLASS) {
        say(w, "; that fits ");
        put(w, text_at(m->names, m->other));
        say(w, " better");
    } else if (m->reason == PLAUSI_REASON_LOW_CONFIDENCE) {
        say(w, "; that fits, but the evidence is too weak");
    } else if (m->reason == PLAUSI_REASON_OK) {
        /* nothing to add */
    } else {
        say(w, novel ? "; that is like nothing that the model knows" : "; no class has these attributes");
    }
}

static void put_judgement(writer *w, const plausi_private *m) {
    put(w, text_at(m->names, m->predicted));
    say(w, (m->reason == PLAUSI_REASON_OK) ? " accepted" : " rejected");
    if (m->reason == PLAUSI_REASON_UNKNOWN_SUBJECT) {
        put_subject(w, m);
    } else {
        put_sight(w, m);
    }
}

static void put_problem(writer *w, const plausi_monitor *monitor) {
    const char *problem = "no monitor is loaded";
    if (is_loaded(monitor)) {
        const plausi_private *m = &monitor->internal;
        if (m->reason == PLAUSI_REASON_FAULT) {
            problem = "a check needs an input for each tensor";
        } else if (m->misfit) {
            problem = "an input has the wrong count or type";
        } else {
            problem = "the model's tensors hold NaN, infinity or only zeros";
            if (m->predicted != NO_CLASS) {
                put(w, text_at(m->names, m->predicted));
            }
        }
    }
    say(w, (w->length > 0U) ? " rejected: " : "frame rejected: ");
    say(w, problem);
}

size_t plausi_explain(const plausi_monitor *monitor, char *text, size_t size) {
    writer w = {text, (text == NULL) ? 0U : size, 0U};
    if (was_judged(monitor)) {
        put_judgement(&w, &monitor->internal);
    } else {
        put_problem(&w, monitor);
    }
    return finish_text(&w);
}

plausi_text plausi_label(const plausi_monitor *monitor, int32_t class_id) {
    plausi_text label = {"", 0U};
    if (is_loaded(monitor)) {
        const uint32_t row = row_of(monitor->internal.ids, monitor->internal.classes, class_id);
        if (row != NO_CLASS) {
            label = text_of(text_at(monitor->internal.names, row));
        }
    }
    return label;
}
