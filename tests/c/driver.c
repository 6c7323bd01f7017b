/* Runs the jobs in the file "jobs" through the runtime, and writes the results to "results". See tests/c_driver.py.
 * Every buffer has its exact size and the file an odd address, so that a sanitiser sees any stray or aligned read. */
#include <stdio.h>
#include <stdlib.h>

#include "plausi.h"

static FILE *in, *out;

static uint32_t get_number(void) {
    uint32_t number = 0;
    if (fread(&number, sizeof number, 1, in) != 1) {
        exit(3);
    }
    return number;
}

static uint8_t *get_bytes(size_t size, size_t shift) {
    uint8_t *block = malloc(size + shift + (size + shift == 0));
    if (block == NULL || fread(block + shift, 1, size, in) != size) {
        exit(3);
    }
    return block;
}

static void put_number(int32_t number) { fwrite(&number, sizeof number, 1, out); }

static void put_float(float value) { fwrite(&value, sizeof value, 1, out); }

static void put_text(plausi_text text) {
    put_number((int32_t)text.size);
    fwrite(text.bytes, 1, text.size, out);
}

static void put_line(const char *line) { fprintf(out, "%s\n", line); }

static void run_frame(plausi_monitor *monitor) {
    plausi_input inputs[PLAUSI_MAX_TENSORS];
    const uint32_t count = get_number();
    for (uint32_t t = 0; t < count; t++) {
        inputs[t].type = (plausi_type)get_number();
        inputs[t].count = get_number();
        inputs[t].values = get_bytes(inputs[t].count * (inputs[t].type == PLAUSI_FLOAT32 ? 4 : 1), 0);
    }
    const plausi_verdict verdict = plausi_check(monitor, inputs, count);
    for (uint32_t t = 0; t < count; t++) {
        free((void *)inputs[t].values);
    }
    put_line(plausi_reason_name(verdict.reason));
    put_number(verdict.accepted);
    put_number(verdict.consistent);
    put_number(verdict.class_id);
    put_float(verdict.score);
    put_float(verdict.distance);
    put_text(plausi_label(monitor, verdict.class_id));
    put_text(plausi_subject(monitor));

    const size_t length = plausi_explain(monitor, NULL, 0);
    char *line = malloc(length + 1);
    put_text((plausi_text){line, plausi_explain(monitor, line, length + 1)});
    free(line);

    plausi_attribute seen;
    for (size_t group = 0; plausi_seen(monitor, group, &seen); group++) {
        put_number(true);
        put_text(seen.group);
        put_text(seen.value);
        put_float(seen.clarity);
    }
    put_number(false);
}

static void run_job(void) {
    plausi_monitor monitor;
    const uint32_t classes = get_number(), values = get_number(), adapted = get_number(), subjects = get_number();
    const uint32_t size = get_number();
    const size_t floats =
        adapted ? PLAUSI_ADAPTED_SCRATCH_FLOATS(classes, values, subjects) : PLAUSI_SCRATCH_FLOATS(classes, values);
    float *scratch = malloc(floats * sizeof(float));
    uint8_t *block = get_bytes(size, 1);
    put_line(plausi_status_message(plausi_load(&monitor, block + 1, size, scratch, floats)));
    for (uint32_t frames = get_number(); frames > 0; frames--) {
        run_frame(&monitor);
    }
    free(block);
    free(scratch);
}

int main(void) {
    in = fopen("jobs", "rb");
    out = fopen("results", "wb");
    if (in == NULL || out == NULL) {
        return 3;
    }
    for (uint32_t jobs = get_number(); jobs > 0; jobs--) {
        run_job();
    }
    return fclose(in) != 0 || fclose(out) != 0;
}
