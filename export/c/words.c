/* Writes lines, and names reasons and statuses.
 * SPDX-License-Identifier: Apache-2.0 */
#include "words.h"

static void put_byte(writer *w, char byte) {
    if (w->length < w->size) {
        w->text[w->length] = byte;
    }
    w->length++;
}

SHARED void put(writer *w, const uint8_t *field) {
    for (size_t i = 0U; i < u32_at(field, 0U); i++) {
        put_byte(w, (char)field[4U + i]);
    }
}

SHARED void say(writer *w, const char *words) {
    for (size_t i = 0U; words[i] != '\0'; i++) {
        put_byte(w, words[i]);
    }
}

/* Ends the text with a zero, cut between characters if it does not fit. Returns the length of the whole line. */
SHARED size_t finish_text(writer *w) {
    if (w->size > 0U) {
        size_t end = w->length;
        if (end >= w->size) {
            end = w->size - 1U;
            while ((end > 0U) && (((uint8_t)w->text[end] & 0xC0U) == 0x80U)) {
                end--;
            }
        }
        w->text[end] = '\0';
    }
    return w->length;
}

const char *plausi_reason_name(plausi_reason reason) {
    static const char *const names[11] = {
        "ok",    "invalid_attributes", "other_class", "low_confidence",   "bad_input",
        "fault", "unknown_subject",    "background",  "implausible_size", "unmonitored",
        "fault", /* for any other number */
    };
    return names[fewer((uint32_t)reason - 1U, 10U)];
}

const char *plausi_status_message(plausi_status status) {
    static const char *const messages[9] = {
        "loaded",
        "null pointer",
        "not a monitor file",
        "unknown format version",
        "unknown required section",
        "damaged file",
        "too little scratch space",
        "failed self-test",
        "unknown status",
    };
    return messages[fewer(0U - (uint32_t)status, 8U)];
}
