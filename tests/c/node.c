/* Loads a monitor of either kind from "jobs", writes its probe, and verifies and tracks each frame. The results go to
 * "results". See `in_node` in tests/c_driver.py. Every buffer has its exact size, for the sanitisers. */
#include <stdio.h>
#include <stdlib.h>

#include "plausi_boxes.h"

static FILE *in, *out;
static plausi_monitor monitor;
static plausi_detector detector;
static float scratch[PLAUSI_SCRATCH_FLOATS(127U, 127U)];
static plausi_track tracks[2];

static void get(void *bytes, size_t size) {
    if (bytes == NULL || fread(bytes, 1, size, in) != size) {
        exit(3);
    }
}

static uint32_t get_number(void) {
    uint32_t number;
    get(&number, sizeof number);
    return number;
}

static void *get_bytes(size_t size) {
    void *bytes = malloc(size + (size == 0));
    get(bytes, size);
    return bytes;
}

static size_t size_of(plausi_input input) { return input.count * (input.type == PLAUSI_FLOAT32 ? 4 : 1); }

static plausi_input get_input(void) {
    plausi_input input;
    input.type = (plausi_type)get_number();
    input.count = get_number();
    input.values = get_bytes(size_of(input));
    return input;
}

static void put_number(int32_t number) { fwrite(&number, sizeof number, 1, out); }

static void run_frame(bool boxes) {
    plausi_input inputs[PLAUSI_MAX_TENSORS];
    const uint32_t count = get_number();
    for (uint32_t t = 0; t < count; t++) {
        inputs[t] = get_input();
    }
    plausi_box box;
    get(&box, sizeof box);

    plausi_text name;
    put_number(boxes ? plausi_verify_detector(&detector, inputs, count, &name)
                     : plausi_verify(&monitor, inputs, count, &name));
    put_number((int32_t)name.size);
    fwrite(name.bytes, 1, name.size, out);

    const plausi_box_verdict on_box = plausi_check_box(&detector, inputs, count, &box);
    const plausi_verdict on_crop = plausi_check(&monitor, inputs, count);
    for (int rule = PLAUSI_TRACK_STEADY; rule <= PLAUSI_TRACK_CHANGING; rule++) {
        const plausi_track_verdict track = boxes ? plausi_track_box(&tracks[rule], (plausi_track_rule)rule, &on_box)
                                                 : plausi_track_crop(&tracks[rule], (plausi_track_rule)rule, &on_crop);
        put_number((int32_t)track.state);
        put_number(track.class_id);
    }
    for (uint32_t t = 0; t < count; t++) {
        free((void *)inputs[t].values);
    }
}

int main(void) {
    in = fopen("jobs", "rb");
    out = fopen("results", "wb");
    if (in == NULL || out == NULL) {
        return 3;
    }
    const uint32_t size = get_number();
    void *file = get_bytes(size);
    const bool boxes = plausi_load_detector(&detector, file, size) == PLAUSI_LOADED;
    if (!boxes && plausi_load(&monitor, file, size, scratch, sizeof scratch / sizeof(float)) != PLAUSI_LOADED) {
        return 3;
    }
    const plausi_input probe = get_input();
    void *values = (void *)probe.values;
    const bool written = boxes ? plausi_probe_detector(&detector, values, probe.count, probe.type)
                               : plausi_probe(&monitor, values, probe.count, probe.type);
    put_number(written);
    fwrite(values, 1, written ? size_of(probe) : 0, out);
    for (uint32_t frames = get_number(); frames > 0; frames--) {
        run_frame(boxes);
    }
    free(values);
    free(file);
    return fclose(in) != 0 || fclose(out) != 0;
}
