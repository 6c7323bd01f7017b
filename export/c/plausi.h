/* plausi's C runtime: accepts or rejects each prediction of an image classifier, from a monitor file read in place.
 * C99, with no heap, recursion, I/O or global state. SPDX-License-Identifier: Apache-2.0 */
#ifndef PLAUSI_H
#define PLAUSI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The logits and up to 8 taps. */
#define PLAUSI_MAX_TENSORS 9U

/* Floats of scratch space for a monitor with at most that many classes and attribute values. Neither exceeds 4096. */
#define PLAUSI_SCRATCH_FLOATS(classes, values) (64U * (((classes) / 64U) + (2U * ((values) / 64U)) + 4U))

/* The same for a monitor that `plausi adapt` wrote, with at most that many named subjects. */
#define PLAUSI_ADAPTED_SCRATCH_FLOATS(classes, values, subjects) \
    (PLAUSI_SCRATCH_FLOATS(classes, values) + (64U * ((((classes) + (subjects) + 1U) / 64U) + 1U)))

/* No status equals a reason. */
typedef enum {
    PLAUSI_LOADED = 0,
    PLAUSI_ERROR_ARGUMENT = -1, /* a null pointer */
    PLAUSI_ERROR_NOT_A_MONITOR = -2,
    PLAUSI_ERROR_VERSION = -3,
    PLAUSI_ERROR_UNKNOWN_SECTION = -4,
    PLAUSI_ERROR_DAMAGED = -5,
    PLAUSI_ERROR_SCRATCH = -6,
    PLAUSI_ERROR_SELF_TEST = -7
} plausi_status;

/* Later releases may add reasons. All but PLAUSI_REASON_OK mean rejection. */
typedef enum {
    PLAUSI_REASON_OK = 1,
    PLAUSI_REASON_INVALID_ATTRIBUTES = 2, /* the attributes that were seen form no class */
    PLAUSI_REASON_OTHER_CLASS = 3,        /* they form another class than the predicted one */
    PLAUSI_REASON_LOW_CONFIDENCE = 4,     /* they fit, but the score is past the threshold */
    PLAUSI_REASON_BAD_INPUT = 5,          /* a wrong count or type of values, NaN, infinity or only zeros */
    PLAUSI_REASON_FAULT = 6,              /* no monitor is loaded, or the number of inputs is wrong */
    PLAUSI_REASON_UNKNOWN_SUBJECT = 7,    /* it is something that the model has no class for: see plausi_subject */
    PLAUSI_REASON_BACKGROUND = 8,         /* this and the next two are for a detector's boxes */
    PLAUSI_REASON_IMPLAUSIBLE_SIZE = 9,
    PLAUSI_REASON_UNMONITORED = 10
} plausi_reason;

typedef enum { PLAUSI_FLOAT32 = 0, PLAUSI_INT8 = 1, PLAUSI_UINT8 = 2 } plausi_type;

/* UTF-8 inside the monitor file, with NO terminating zero: print it with "%.*s". */
typedef struct {
    const char *bytes;
    size_t size;
} plausi_text;

/* A tensor that the monitor needs. Its real values are scale * (raw - zero_point). */
typedef struct {
    plausi_text name;
    size_t count;     /* values in one frame */
    plausi_type type; /* PLAUSI_FLOAT32 unless the model makes 8-bit integers */
    float scale;
    int32_t zero_point;
} plausi_tensor;

/* One frame's values of a tensor, in the model's own layout: raw ones of the tensor's type, or real ones as floats. */
typedef struct {
    const void *values;
    size_t count;
    plausi_type type;
} plausi_input;

typedef struct {
    bool accepted;
    bool consistent; /* whether the attributes that were seen are those of the predicted class */
    plausi_reason reason;
    int32_t class_id; /* the classifier's own prediction, as an id of the knowledge base; -1 if it cannot be known */
    float score;      /* higher is more suspect; infinity for bad input or a fault */
    float distance;   /* from the predicted class's prototype, 0 to 2; infinity for bad input or a fault */
} plausi_verdict;

typedef struct {
    plausi_text group;
    plausi_text value; /* the one that was seen, or "other" where none of the group's values fits */
    float clarity;     /* from 0, a tie with another value, to 1 */
} plausi_attribute;

typedef enum {
    PLAUSI_TRACK_STEADY = 0,  /* for objects that keep their class */
    PLAUSI_TRACK_CHANGING = 1 /* for those that do not, such as traffic lights */
} plausi_track_rule;

typedef enum {
    PLAUSI_TRACK_PENDING = 0,
    PLAUSI_TRACK_CONFIRMED = 1,
    PLAUSI_TRACK_REJECTED = 2,
    PLAUSI_TRACK_UNMONITORED = 3 /* a detector's class that the monitor does not judge, passed on unconfirmed */
} plausi_track_state;

typedef struct {
    plausi_track_state state;
    int32_t class_id; /* -1 if the track is pending or rejected */
} plausi_track_verdict;

/* One object's evidence. All zeros is a new track. Its members are private. */
typedef struct {
    plausi_track_state state;
    int32_t class_id;
    uint32_t leader; /* 1 more than the leading class or label, or 0 */
    uint32_t lead;   /* in quarters */
    uint32_t streak; /* the leader's accepts since the last one of another class */
    uint32_t misses; /* rejections since the last accept */
    uint32_t frames;
} plausi_track;

/* Private: any release may change the types whose names say so. */
typedef struct {
    const uint8_t *model; /* fields of the file */
    const uint8_t *recorded;
} plausi_private_probe;

typedef struct {
    uint32_t channels;
    uint32_t height;
    uint32_t width;
    uint32_t channel_step;
    uint32_t cell_step;
} plausi_private_extent;

typedef struct {
    const uint8_t *corners; /* fields of the file */
    const uint8_t *window;
    const uint8_t *projection;
    const uint8_t *directions;
    const uint8_t *templates;
    uint32_t width;
    uint32_t terms;
    float low; /* the range of an integer type; both 0 for floats */
    float high;
} plausi_private_tensor;

typedef struct {
    plausi_reason reason; /* these four describe the latest check */
    bool misfit;
    uint32_t predicted;
    uint32_t other; /* the row of the class that fits better, or the number of a named subject */
    bool probabilities;
    bool single; /* the model gives one logit */
    uint32_t seal;
    uint32_t classes;
    uint32_t groups;
    uint32_t values;
    uint32_t score;
    uint32_t test_count;
    uint32_t subjects;
    float length;            /* of the features that were projected last */
    float *reading;          /* in the scratch space: the decoded values; after a check, each group's clarity */
    float *embedding;        /* one head's outputs; after a check, the value seen in each group */
    float *along;            /* a number for each class: first the logits */
    float *matches;          /* of an adapted monitor */
    const uint8_t *safe_end; /* 64 floats before the file's end */
    const uint8_t *sizes;    /* fields of the file */
    const uint8_t *ids;
    const uint8_t *choices;
    const uint8_t *names;
    const uint8_t *group_names;
    const uint8_t *value_names;
    const uint8_t *order;
    const uint8_t *autoencoder;
    const uint8_t *decoder;
    const uint8_t *coefficients;
    const uint8_t *tests;
    const uint8_t *offsets; /* this and the fields below are null where their section is absent */
    const uint8_t *novelty;
    const uint8_t *adaptation;
    const uint8_t *subject_texts;
    const uint8_t *matcher;
    const uint8_t *marked;
    plausi_private_probe probe;
    plausi_private_tensor tensors[PLAUSI_MAX_TENSORS];
} plausi_private;

/* For one thread at a time. Threads may share the file, each with a monitor and scratch space of its own. */
typedef struct {
    float threshold; /* the highest score that is accepted */
    size_t tensor_count;
    plausi_private internal;
    plausi_tensor tensors[PLAUSI_MAX_TENSORS]; /* the logits, then each tap */
} plausi_monitor;

/* Checks a monitor file and runs its self-test. After an error the monitor rejects every frame.
 * The file may have any alignment. It and the scratch space are the monitor's for as long as that is used. */
plausi_status plausi_load(plausi_monitor *monitor, const void *file, size_t size, float *scratch,
                          size_t scratch_floats);

/* Judges one frame from an input for each of monitor->tensors. The prediction is the highest logit. */
plausi_verdict plausi_check(plausi_monitor *monitor, const plausi_input *inputs, size_t input_count);

/* Writes the latest verdict as one line for a person. Like snprintf, it returns the length of the whole line, and
 * ends the text with a zero unless `size` is 0. A line that does not fit is cut between characters. */
size_t plausi_explain(const plausi_monitor *monitor, char *text, size_t size);

/* What the latest check saw in an attribute group. False past the last group, and after bad input or a fault. */
bool plausi_seen(const plausi_monitor *monitor, size_t group, plausi_attribute *attribute);

/* The name of what the latest check saw, if its reason was PLAUSI_REASON_UNKNOWN_SUBJECT. Otherwise empty. */
plausi_text plausi_subject(const plausi_monitor *monitor);

/* The name of a class. Empty if the monitor has no such class. */
plausi_text plausi_label(const plausi_monitor *monitor, int32_t class_id);

/* The code that Python and the logs use, such as "other_class". */
const char *plausi_reason_name(plausi_reason reason);

/* A few words, such as "damaged file". */
const char *plausi_status_message(plausi_status status);

/* ---- In plausi_probe.c ---- */

/* Writes the probe as one frame of the model's input, already preprocessed and in the model's layout: raw values of
 * an 8-bit input, or real ones as floats. False, with nothing written, if `count` or `type` is not the input's. */
bool plausi_probe(const plausi_monitor *monitor, void *values, size_t count, plausi_type type);

/* Whether these inputs, as for plausi_check, are what the monitor's own model makes of the probe. `differing`, if
 * not null, gets the name of the first tensor that is not. It is empty if no single tensor is at fault. */
bool plausi_verify(const plausi_monitor *monitor, const plausi_input *inputs, size_t input_count,
                   plausi_text *differing);

/* ---- In plausi_track.c ---- */

/* Adds one frame's verdict to its object's track. A null verdict or an unknown rule counts as a fault. */
plausi_track_verdict plausi_track_crop(plausi_track *track, plausi_track_rule rule, const plausi_verdict *verdict);

#ifdef __cplusplus
}
#endif

#endif
