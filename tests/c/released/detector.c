/* Loads a detector's monitor, which runs its self-test, and judges one made-up box. It is valid C99 and C++. */
#include <stdio.h>
#include <stdlib.h>

#include "plausi_boxes.h"
#include "plausi_file.h"

/* Stands in for your model. An 8-bit map may instead be passed raw, with the type that `map` gives. */
static plausi_input made_up(const plausi_tensor *map) {
    float *values = (float *)malloc(map->count * sizeof(float));
    for (size_t i = 0; values != NULL && i < map->count; i++) {
        values[i] = (float)((i + 1) % 7);
    }
    const plausi_input input = {values, map->count, PLAUSI_FLOAT32};
    return input;
}

int main(void) {
    static plausi_detector detector;
    static plausi_input maps[PLAUSI_MAX_MAPS];
    char line[256];

    const plausi_status status = plausi_load_detector(&detector, plausi_file, sizeof plausi_file);
    if (status != PLAUSI_LOADED) {
        fprintf(stderr, "cannot load the monitor: %s\n", plausi_status_message(status));
        return EXIT_FAILURE;
    }
    puts("self-test passed");

    for (size_t t = 0; t < detector.map_count; t++) {
        const plausi_tensor *map = &detector.maps[t];
        printf("map %d: %.*s, %ld values\n", (int)t, (int)map->name.size, map->name.bytes, (long)map->count);
        maps[t] = made_up(map);
    }

    /* For each box that your decoding and NMS give: x, y, width, height, confidence and class. */
    const plausi_box box = {10.0F, 20.0F, 12.0F, 30.0F, 0.4F, 0};
    const plausi_box_verdict verdict = plausi_check_box(&detector, maps, detector.map_count, &box);
    plausi_explain_box(&detector, &verdict, line, sizeof line);
    printf("made-up box (%s): %s\n", plausi_reason_name(verdict.reason), line);
    return EXIT_SUCCESS;
}
