/* plausi's C runtime for detectors: verdicts, overlooked boxes and the frame's visibility, from the feature maps.
 * plausi.c has these functions only in the folder of a detector. SPDX-License-Identifier: Apache-2.0 */
#ifndef PLAUSI_BOXES_H
#define PLAUSI_BOXES_H

#include "plausi.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PLAUSI_MAX_MAPS 8U
#define PLAUSI_REGIONS 16U
#define PLAUSI_MAX_OVERLOOKED 32U

/* What your own decoding and NMS gave, in the pixels of the model's input. */
typedef struct {
    float x; /* of the top left corner */
    float y;
    float width;
    float height;
    float confidence;
    int32_t class_id; /* the model's own index */
} plausi_box;

typedef enum {
    PLAUSI_EVIDENCE_CONFIDENCE = 0,
    PLAUSI_EVIDENCE_APPEARANCE = 1,
    PLAUSI_EVIDENCE_SIZE = 2
} plausi_evidence;

/* `evidence` and `looks_like` mean something only where the score is finite. */
typedef struct {
    bool accepted; /* also for an unmonitored class, whose boxes pass unjudged */
    plausi_reason reason;
    int32_t class_id;         /* -1 if it is not one of the model's */
    float score;              /* 0 at its label's limit, higher is more suspect; infinity if it is not judged */
    plausi_evidence evidence; /* what spoke most against the box */
    plausi_text looks_like;   /* a label of the monitor's data, or "background" */
    float probability;        /* that it is right; its confidence if it is not judged, or without `has_probability` */
    uint32_t problem;         /* private, like all below */
    uint32_t row;
    uint32_t label;
    uint32_t likeness;
} plausi_box_verdict;

/* A candidate under the detector's confidence that is probably real. */
typedef struct {
    size_t candidate; /* its index */
    float probability;
} plausi_overlooked;

/* Where the frame lies in the model's input, in pixels: for a letterbox, the part that is not padding. */
typedef struct {
    float left;
    float top;
    float right;
    float bottom;
} plausi_view;

typedef enum {
    PLAUSI_CAUSE_DARK = 0,
    PLAUSI_CAUSE_FOG = 1,
    PLAUSI_CAUSE_BLUR = 2,
    PLAUSI_CAUSE_BLOCKED = 3,
    PLAUSI_CAUSE_SWAPPED = 4, /* red and blue */
    PLAUSI_CAUSE_NONE = 5     /* or none that the monitor is sure of */
} plausi_cause;

/* Of the objects that the detector would find in a clear view, the share that it is estimated to find in this frame.
 * Unless `known`, every share is 0. */
typedef struct {
    bool known;
    float visibility;
    float regions[PLAUSI_REGIONS]; /* 4 x 4, row by row */
    plausi_cause cause;
} plausi_sight;

/* It never changes once it is loaded, so any number of threads may use it. */
typedef struct {
    float threshold; /* the highest score that is accepted */
    bool has_visibility;
    bool has_probability;
    uint32_t input_width;
    uint32_t input_height;
    size_t map_count;
    plausi_tensor maps[PLAUSI_MAX_MAPS];
    struct {
        uint32_t seal;
        uint32_t classes;
        uint32_t labels;
        uint32_t test_count;
        const uint8_t *ids; /* fields of the file */
        const uint8_t *names;
        const uint8_t *label_of;
        const uint8_t *label_names;
        const uint8_t *limits;
        const uint8_t *hidden;
        const uint8_t *heads;
        const uint8_t *odds;
        const uint8_t *tests;
        const uint8_t *layers[4]; /* of the visibility: local, overall, mix and kept */
        const uint8_t *places;
        const uint8_t *shares;
        const uint8_t *named_from;
        uint32_t sight_map;
        float sight_test;
        struct {
            uint32_t map;
            uint32_t channels;
            const uint8_t *usual; /* and then the gains */
            const uint8_t *hidden;
            const uint8_t *context;
            const uint8_t *starts;
            const uint8_t *out;
            const uint8_t *plain;
            const uint8_t *tests;
            float lowest;
            float deployed;
            float least;
        } chance;
        plausi_private_probe probe;
        plausi_private_extent maps[PLAUSI_MAX_MAPS];
    } internal;
} plausi_detector;

/* Checks a detector's monitor file and runs its self-test. After an error every box is rejected.
 * The file may have any alignment, and is the detector's for as long as that is used. It needs no scratch space. */
plausi_status plausi_load_detector(plausi_detector *detector, const void *file, size_t size);

/* Writes a verdict for each of a frame's boxes, from an input for each of detector->maps. Returns the scene's
 * familiarity: 1 if it is like those of the fit. Towards 0, the verdicts lean on the detector's confidence. */
float plausi_check_boxes(const plausi_detector *detector, const plausi_input *maps, size_t map_count,
                         const plausi_box *boxes, size_t box_count, plausi_box_verdict *verdicts);

/* Looks among the `candidates`, which are the detector's boxes from before its threshold, in any order. `found` has
 * room for PLAUSI_MAX_OVERLOOKED, and gets the likeliest first. Returns their number, which is 0 for bad arguments. */
size_t plausi_find_overlooked(const plausi_detector *detector, const plausi_input *maps, size_t map_count,
                              const plausi_box *boxes, size_t box_count, const plausi_box *candidates,
                              size_t candidate_count, plausi_overlooked *found);

/* Judges one box as if it were the frame's only one. That changes only the probability of a duplicate. */
plausi_box_verdict plausi_check_box(const plausi_detector *detector, const plausi_input *maps, size_t map_count,
                                    const plausi_box *box);

/* Estimates one frame's visibility from its maps and all its boxes. `boxes` may be null if there are none. A null
 * `view` stands for the whole input, which is less exact for a letterbox. It takes about 6 KiB of stack. */
plausi_sight plausi_check_frame(const plausi_detector *detector, const plausi_input *maps, size_t map_count,
                                const plausi_box *boxes, size_t box_count, const plausi_view *view);

/* Writes a verdict of this detector as one line for a person, as plausi_explain does. */
size_t plausi_explain_box(const plausi_detector *detector, const plausi_box_verdict *verdict, char *text, size_t size);

/* As plausi_probe and plausi_verify, in plausi_probe.c. */
bool plausi_probe_detector(const plausi_detector *detector, void *values, size_t count, plausi_type type);
bool plausi_verify_detector(const plausi_detector *detector, const plausi_input *maps, size_t map_count,
                            plausi_text *differing);

/* As plausi_track_crop, in plausi_track.c. The track votes by the label of the monitor's data. */
plausi_track_verdict plausi_track_box(plausi_track *track, plausi_track_rule rule, const plausi_box_verdict *verdict);

#ifdef __cplusplus
}
#endif

#endif
