/* Private: the reader of monitor files.
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef PLAUSI_READER_H
#define PLAUSI_READER_H

#include "plausi_values.h"

#define MAX_CLASSES 4096U
#define MAX_VALUES 4096U
#define MAX_TESTS 16U
#define ANY 0xFFFFFFFFU

/* The sections, in the order of their tags in reader.c. */
#define KNOW 0U
#define MODL 1U
#define RULE 2U
#define PREP 3U
#define TAPS 4U
#define PROJ 5U
#define FUSE 6U
#define TEST 7U
#define SIGM 8U
#define OFFS 9U
#define ADPT 10U
#define NOVL 11U
#define TRAK 12U
#define DETC 13U
#define BOXS 14U
#define SECTIONS 15U
#define CLASSIFIER_SECTIONS 0x1FFFU /* a bit for each from KNOW to TRAK */
#define DETECTOR_SECTIONS 0x600FU   /* from KNOW to PREP, and the last two */

/* Once `ok` is false it stays so, numbers are their lowest allowed value, and no field may be looked into. */
typedef struct {
    bool ok;
    uint32_t left;
    const uint8_t *at;
    const uint8_t *file;
    const uint8_t *output; /* the field of the model's own output */
    const uint8_t *entries[SECTIONS]; /* in the table of sections; null for one that is absent */
} reader;

/* Whether a result is what a self-test has recorded, for numbers of this size. */
static inline bool is_close(float got, float due, float size) { return fabsf(got - due) <= (2e-3F * size); }

SHARED plausi_status open_file(reader *r, const void *file, size_t size, uint32_t wanted);
SHARED void require(reader *r, bool holds);
SHARED void turn_to(reader *r, const uint8_t *entry);
SHARED bool turned_to(reader *r, uint32_t section);
SHARED const uint8_t *take(reader *r, uint32_t size);
SHARED uint32_t take_number(reader *r, uint32_t low, uint32_t high);
SHARED const uint8_t *take_floats(reader *r, uint32_t count);
SHARED float take_real(reader *r);
SHARED float take_share(reader *r);
SHARED const uint8_t *take_texts(reader *r, uint32_t count);
SHARED uint32_t take_tensor(reader *r, uint32_t most, plausi_tensor *tensor);
SHARED const uint8_t *take_linear(reader *r, uint32_t inputs, uint32_t outputs);
SHARED void read_knowledge(reader *r, plausi_private *m);
SHARED uint32_t read_model(reader *r, uint32_t most, plausi_tensor *output, plausi_private_probe *probe);
SHARED uint32_t read_rule(reader *r, float *threshold);

#endif
