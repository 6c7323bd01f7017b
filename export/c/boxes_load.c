/* Loads a detector's monitor, and runs its self-test.
 * SPDX-License-Identifier: Apache-2.0 */
#include "boxes.h"
#include "reader.h"

#define MAX_LABELS 256U
#define MAX_CHANNELS 4096U
#define MAX_SIGHT_CHANNELS 128U
#define MAX_MAP_VALUES 0x4000000U
#define VISIBILITY 1U /* this and the next are bits among the parts of BOXS */
#define PROBABILITY 2U
#define PARTS 3U
#define SELF_TEST 7U /* numbers */

/* Your own code decodes the boxes, so these fields of DETC are only checked. */
static void read_decoding(reader *r) {
    (void)take_number(r, 0U, 5U); /* the family */
    (void)take_number(r, 0U, 2U); /* the order of a box's numbers */
    (void)take_number(r, 0U, 1U); /* in pixels */
    (void)take_number(r, 0U, 1U); /* transposed */
    (void)take_share(r);          /* the confidence threshold */
    (void)take_share(r);          /* the IoU of NMS */
    (void)take_floats(r, 6U);     /* the fingerprint */
    for (uint32_t left = take_number(r, 1U, 16U); left > 0U; left--) {
        plausi_tensor output = {{"", 0U}, 0U, PLAUSI_FLOAT32, 0.0F, 0};
        uint32_t count = 1U;
        require(r, take_tensor(r, MAX_MAP_VALUES, &output) == 0U);
        for (uint32_t axes = take_number(r, 0U, 6U); axes > 0U; axes--) {
            count *= take_number(r, 1U, MAX_MAP_VALUES / count);
        }
        require(r, count == output.count);
    }
}

/* Returns the channels of all the maps. */
static uint32_t read_maps(reader *r, plausi_detector *detector) {
    uint32_t width = 0U;
    detector->map_count = take_number(r, 1U, PLAUSI_MAX_MAPS);
    for (size_t t = 0U; t < detector->map_count; t++) {
        const uint8_t *field = r->at;
        const uint32_t channels = take_tensor(r, MAX_MAP_VALUES, &detector->maps[t]);
        require(r, (channels >= 1U) && (channels <= MAX_CHANNELS));
        if (r->ok) {
            detector->internal.maps[t] = extent_of(field);
            width += channels;
        }
    }
    return width;
}

static void read_visibility(reader *r, plausi_detector *detector) {
    const uint32_t t = take_number(r, 0U, (uint32_t)detector->map_count - 1U);
    const uint32_t channels = take_number(r, 1U, fewer(detector->internal.maps[t].channels, MAX_SIGHT_CHANNELS));
    const uint32_t units = take_number(r, 1U, MAX_UNITS);
    detector->internal.sight_map = t;
    detector->internal.layers[LOCAL] = take_linear(r, 2U * channels, units);
    detector->internal.layers[OVERALL] = take_linear(r, units + COUNTS, units + CAUSES + 1U);
    detector->internal.layers[MIX] = take_linear(r, units, units);
    detector->internal.layers[KEPT] = take_linear(r, units, 1U);
    detector->internal.places = take_floats(r, PLAUSI_REGIONS * units);
    detector->internal.shares = r->at;
    for (uint32_t region = 0U; region < PLAUSI_REGIONS; region++) {
        (void)take_share(r);
    }
    detector->internal.named_from = take_floats(r, CAUSES);
    (void)take_real(r); /* the mean error */
    detector->internal.sight_test = take_real(r);
}

static void read_probability(reader *r, plausi_detector *detector, uint32_t width) {
    const uint32_t t = take_number(r, 0U, (uint32_t)detector->map_count - 1U);
    const uint32_t channels = take_number(r, 1U, fewer(detector->internal.maps[t].channels, MAX_SIGHT_CHANNELS));
    const uint32_t units = take_number(r, 1U, MAX_UNITS);
    detector->internal.chance.map = t;
    detector->internal.chance.channels = channels;
    detector->internal.chance.usual = take_floats(r, 2U * channels);
    detector->internal.chance.hidden = take_linear(r, width, units);
    detector->internal.chance.context = take_linear(r, CONTEXT, units);
    detector->internal.chance.starts = take_floats(r, detector->internal.labels * units);
    detector->internal.chance.out = take_floats(r, units + 1U);
    detector->internal.chance.plain = take_floats(r, detector->internal.labels * CONTEXT);
    detector->internal.chance.lowest = take_share(r);
    detector->internal.chance.least = take_share(r);
    detector->internal.chance.tests = take_floats(r, detector->internal.test_count);
}

/* A released DETC is BOXS with no further part. Its RULE holds the highest limit, and its threshold is 0. */
static void read_detector(reader *r, plausi_detector *detector) {
    const bool released = r->entries[DETC] != NULL;
    const uint8_t *entry = r->entries[released ? DETC : BOXS];
    const float highest_limit = released ? detector->threshold : INFINITY;
    turn_to(r, entry);
    if (released) {
        require(r, r->entries[BOXS] == NULL);
        detector->threshold = 0.0F;
        read_decoding(r);
    } else {
        const uint32_t parts = take_number(r, 0U, PARTS);
        const uint32_t size = take_number(r, 4U, ANY); /* of the decoding, which begins with the confidence */
        detector->has_visibility = (parts & VISIBILITY) != 0U;
        detector->has_probability = (parts & PROBABILITY) != 0U;
        detector->internal.chance.deployed = take_share(r);
        (void)take(r, size - 4U);
    }
    const uint32_t width = read_maps(r, detector);
    const uint32_t labels = take_number(r, 1U, MAX_LABELS);
    const uint32_t units = take_number(r, 1U, MAX_UNITS);
    detector->internal.labels = labels;
    detector->internal.label_of = take(r, 2U * detector->internal.classes);
    for (uint32_t c = 0U; r->ok && (c < detector->internal.classes); c++) {
        const uint32_t label = u16_at(detector->internal.label_of, c);
        r->ok = (label < labels) || (label == NO_CLASS);
    }
    detector->internal.label_names = take_texts(r, labels);
    detector->internal.limits = r->at;
    for (uint32_t label = 0U; label < labels; label++) {
        require(r, take_real(r) <= highest_limit);
    }
    for (uint32_t label = 0U; label < labels; label++) {
        (void)take_share(r); /* its bound */
    }
    detector->internal.hidden = take_linear(r, width, units);
    detector->internal.heads = take_linear(r, units, (2U * labels) + 1U);
    detector->internal.odds = take_floats(r, 2U * labels * TERMS); /* with the baseline's */
    detector->internal.test_count = take_number(r, 1U, MAX_TESTS);
    detector->internal.tests = take_floats(r, SELF_TEST * detector->internal.test_count);
    detector->internal.probe.recorded = take_floats(r, SKETCH * (uint32_t)detector->map_count);
    if (detector->has_visibility) {
        read_visibility(r, detector);
    }
    if (detector->has_probability) {
        read_probability(r, detector, width);
    }
    turn_to(r, entry); /* only to leave it */
}

static bool needs_unknown_part(const reader *r) {
    const uint8_t *entry = r->entries[BOXS];
    return (entry != NULL) && (u32_at(entry, 3U) > 0U) && (u32_at(&r->file[u32_at(entry, 2U)], 0U) > PARTS);
}

static void read_shared_sections(reader *r, plausi_detector *detector) {
    plausi_private known = {0};
    plausi_tensor output;
    read_knowledge(r, &known);
    detector->internal.classes = known.classes;
    detector->internal.ids = known.ids;
    detector->internal.names = known.names;
    (void)read_model(r, MAX_MAP_VALUES, &output, &detector->internal.probe);
    (void)read_rule(r, &detector->threshold);
    if (r->ok) {
        const plausi_private_extent input = extent_of(&detector->internal.probe.model[INPUT_FIELD]);
        detector->input_height = input.height;
        detector->input_width = input.width;
    }
    if (r->ok && (r->entries[PREP] != NULL)) {
        const uint8_t *preprocessing = &r->file[u32_at(r->entries[PREP], 2U)];
        r->ok = u32_at(preprocessing, 0U) != 1U; /* no crop */
    }
}

static bool passes_box_tests(const plausi_detector *detector) {
    float counts[COUNTS] = {0};
    plausi_box boxes[MAX_TESTS] = {0};
    bool passed = true;
    for (uint32_t i = 0U; i < detector->internal.test_count; i++) {
        const uint8_t *test = &detector->internal.tests[4U * SELF_TEST * i];
        const float id = f32_at(test, 5U);
        const int32_t whole = ((id >= 0.0F) && (id < 2147483648.0F)) ? (int32_t)id : -1;
        const plausi_box box = {f32_at(test, 0U), f32_at(test, 1U), f32_at(test, 2U),
                                f32_at(test, 3U), f32_at(test, 4U), ((float)whole < id) ? -1 : whole};
        boxes[i] = box;
        count_box(detector, &box, counts);
    }
    const scene seen = scene_of(detector, NULL, boxes, detector->internal.test_count);
    for (uint32_t i = 0U; passed && (i < detector->internal.test_count); i++) {
        const float due = f32_at(detector->internal.tests, (SELF_TEST * i) + 6U);
        float odds = 0.0F;
        const plausi_box_verdict verdict = judge_box(detector, &seen, i, &odds);
        const float chance =
            detector->has_probability ? f32_at(detector->internal.chance.tests, i) : verdict.probability;
        passed = is_close(odds, due, at_least(fabsf(due), 1.0F)) && is_close(verdict.probability, chance, 1.0F);
    }
    if (passed && detector->has_visibility) {
        const span whole[2] = {{0.0F, 1.0F}, {0.0F, 1.0F}};
        const plausi_sight sight = estimate(detector, NULL, whole, counts);
        passed = is_close(sight.visibility, detector->internal.sight_test, 1.0F);
    }
    return passed;
}

plausi_status plausi_load_detector(plausi_detector *detector, const void *file, size_t size) {
    plausi_status status = PLAUSI_ERROR_ARGUMENT;
    if (detector != NULL) {
        reader r;
        (void)memset(detector, 0, sizeof *detector);
        status = open_file(&r, file, size, DETECTOR_SECTIONS);
        if ((status == PLAUSI_LOADED) && needs_unknown_part(&r)) {
            status = PLAUSI_ERROR_UNKNOWN_SECTION;
        }
        if (status == PLAUSI_LOADED) {
            read_shared_sections(&r, detector);
            read_detector(&r, detector);
            status = r.ok ? PLAUSI_LOADED : PLAUSI_ERROR_DAMAGED;
        }
        if (status == PLAUSI_LOADED) {
            status = passes_box_tests(detector) ? PLAUSI_LOADED : PLAUSI_ERROR_SELF_TEST;
        }
        if (status == PLAUSI_LOADED) {
            detector->internal.seal = DETECTOR_SEAL;
        } else {
            (void)memset(detector, 0, sizeof *detector);
        }
    }
    return status;
}
