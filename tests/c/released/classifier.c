/* Loads the monitor, which runs its self-test, and judges one made-up frame. It is valid C99 and C++. */
#include <stdio.h>
#include <stdlib.h>

#include "plausi.h"
#include "plausi_file.h"

/* Stands in for your model. An 8-bit tensor may instead be passed raw, with the type that `tensor` gives. */
static plausi_input made_up(const plausi_tensor *tensor) {
    float *values = (float *)malloc(tensor->count * sizeof(float));
    for (size_t i = 0; values != NULL && i < tensor->count; i++) {
        values[i] = (float)((i + 1) % 7) * tensor->scale;
    }
    const plausi_input input = {values, tensor->count, PLAUSI_FLOAT32};
    return input;
}

int main(void) {
    static plausi_monitor monitor;
    static float scratch[PLAUSI_FILE_SCRATCH_FLOATS];
    static plausi_input inputs[PLAUSI_MAX_TENSORS];
    char line[256];

    const plausi_status status =
        plausi_load(&monitor, plausi_file, sizeof plausi_file, scratch, PLAUSI_FILE_SCRATCH_FLOATS);
    if (status != PLAUSI_LOADED) {
        fprintf(stderr, "cannot load the monitor: %s\n", plausi_status_message(status));
        return EXIT_FAILURE;
    }
    puts("self-test passed");

    for (size_t t = 0; t < monitor.tensor_count; t++) {
        const plausi_tensor *tensor = &monitor.tensors[t];
        printf("input %d: %.*s, %ld values\n", (int)t, (int)tensor->name.size, tensor->name.bytes, (long)tensor->count);
        inputs[t] = made_up(tensor);
    }

    /* For each frame. Use verdict.class_id only if verdict.accepted. */
    const plausi_verdict verdict = plausi_check(&monitor, inputs, monitor.tensor_count);
    plausi_explain(&monitor, line, sizeof line);
    printf("made-up frame (%s): %s\n", plausi_reason_name(verdict.reason), line);
    return EXIT_SUCCESS;
}
