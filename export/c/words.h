/* Private: writes a line into the caller's buffer.
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef PLAUSI_WORDS_H
#define PLAUSI_WORDS_H

#include "plausi_values.h"

typedef struct {
    char *text;
    size_t size;
    size_t length; /* of the whole line, which may be more than fits */
} writer;

SHARED void put(writer *w, const uint8_t *field);
SHARED void say(writer *w, const char *words);
SHARED size_t finish_text(writer *w);

#endif
