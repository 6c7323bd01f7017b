/* The calls that the manual has shown, for a detector's folder, with a classifier's monitor loaded at run time. */
#include <stdio.h>

#include "plausi_file.h"

static plausi_detector detector;
static plausi_monitor monitor;
static float scratch[PLAUSI_ADAPTED_SCRATCH_FLOATS(63U, 63U, 10U)], values[65536];
static uint8_t file[65536];

static int32_t trusted_class(const void *const outputs[]) {
    plausi_input inputs[PLAUSI_MAX_TENSORS];
    for (size_t t = 0; t < monitor.tensor_count; t++) {
        inputs[t] = (plausi_input){outputs[t], monitor.tensors[t].count, monitor.tensors[t].type};
    }
    const plausi_verdict verdict = plausi_check(&monitor, inputs, monitor.tensor_count);
    return verdict.accepted ? verdict.class_id : -1;
}

int main(void) {
    const size_t size = fread(file, 1, sizeof file, stdin);
    if (plausi_load(&monitor, file, size, scratch, sizeof scratch / sizeof(float)) != PLAUSI_LOADED ||
        plausi_load_detector(&detector, plausi_file, sizeof plausi_file) != PLAUSI_LOADED) {
        return 1;
    }
    for (size_t i = 0; i < 65536; i++) {
        values[i] = (float)((i + 1) % 7);
    }
    const void *outputs[PLAUSI_MAX_TENSORS];
    plausi_input maps[PLAUSI_MAX_MAPS];
    for (size_t t = 0; t < monitor.tensor_count; t++) {
        outputs[t] = values;
    }
    for (size_t t = 0; t < detector.map_count; t++) {
        maps[t] = (plausi_input){values, detector.maps[t].count, PLAUSI_FLOAT32};
    }
    char line[256];
    plausi_attribute seen;
    printf("class %d\n", (int)trusted_class(outputs));
    plausi_explain(&monitor, line, sizeof line);
    printf("%s\nseen %d, subject %d\n", line, plausi_seen(&monitor, 0, &seen), (int)plausi_subject(&monitor).size);

    const plausi_box box = {10, 20, 12, 30, 0.4F, 0}, candidate = {40, 20, 12, 30, 0.05F, 0};
    const plausi_view view = {0, 8, 64, 56};
    plausi_box_verdict verdict;
    plausi_overlooked found[PLAUSI_MAX_OVERLOOKED];
    const float familiarity = plausi_check_boxes(&detector, maps, detector.map_count, &box, 1, &verdict);
    const size_t count = plausi_find_overlooked(&detector, maps, detector.map_count, &box, 1, &candidate, 1, found);
    const plausi_sight sight = plausi_check_frame(&detector, maps, detector.map_count, &box, 1, &view);
    printf("%s, score %.2f, probability %.2f\n", plausi_reason_name(verdict.reason), (double)verdict.score,
           (double)verdict.probability);
    printf("familiarity %.2f, overlooked %d, known %d, visibility %.2f\n", (double)familiarity, (int)count, sight.known,
           (double)sight.visibility);
    return 0;
}
