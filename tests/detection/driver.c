/* Reads monitor files, feature maps and boxes from the file `jobs`, and writes a line for each result to `results`. */
#include <stdio.h>
#include <stdlib.h>

#include "plausi_boxes.h"

static FILE *jobs;

static void *take(size_t size) {
    void *bytes = malloc(size + (size == 0U));
    if (bytes == NULL || fread(bytes, 1, size, jobs) != size) {
        exit(EXIT_FAILURE);
    }
    return bytes;
}

static uint32_t number(void) {
    uint32_t *at = take(4);
    const uint32_t value = *at;
    free(at);
    return value;
}

static void judge_frame(const plausi_detector *detector, FILE *results) {
    plausi_input maps[PLAUSI_MAX_MAPS + 1U];
    void *values[PLAUSI_MAX_MAPS + 1U];
    const uint32_t count = number();
    for (uint32_t t = 0; t < count; t++) {
        maps[t].type = (plausi_type)number();
        maps[t].count = number();
        maps[t].values = values[t] = take(maps[t].count * (maps[t].type == PLAUSI_FLOAT32 ? 4U : 1U));
    }
    const uint32_t box_count = number();
    plausi_box *boxes = take(box_count * sizeof *boxes);
    const uint32_t candidate_count = number();
    plausi_box *candidates = take(candidate_count * sizeof *candidates);
    plausi_box_verdict *verdicts = malloc((box_count + 1U) * sizeof *verdicts);
    const float familiarity = plausi_check_boxes(detector, maps, count, boxes, box_count, verdicts);
    for (uint32_t i = 0; i < box_count; i++) {
        char line[400];
        const plausi_box_verdict alone = plausi_check_box(detector, maps, count, &boxes[i]);
        if (alone.reason != verdicts[i].reason || alone.score < verdicts[i].score || alone.score > verdicts[i].score) {
            exit(EXIT_FAILURE);
        }
        plausi_explain_box(detector, &verdicts[i], line, sizeof line);
        fprintf(results, "%s\t%d\t%.9g\t%.9g\t%s\n", plausi_reason_name(verdicts[i].reason), verdicts[i].accepted,
                (double)verdicts[i].score, (double)verdicts[i].probability, line);
    }
    plausi_overlooked found[PLAUSI_MAX_OVERLOOKED];
    const size_t found_count =
        plausi_find_overlooked(detector, maps, count, boxes, box_count, candidates, candidate_count, found);
    fprintf(results, "%.9g", (double)familiarity);
    for (size_t i = 0; i < found_count; i++) {
        fprintf(results, " %lu %.9g", (unsigned long)found[i].candidate, (double)found[i].probability);
    }
    fprintf(results, "\n");
    plausi_view *view = number() ? take(sizeof *view) : NULL;
    const plausi_sight sight = plausi_check_frame(detector, maps, count, box_count ? boxes : NULL, box_count, view);
    fprintf(results, "%d %d %.9g", sight.known, (int)sight.cause, (double)sight.visibility);
    for (uint32_t region = 0; region < PLAUSI_REGIONS; region++) {
        fprintf(results, " %.9g", (double)sight.regions[region]);
    }
    fprintf(results, "\n");
    free(view);
    free(verdicts);
    free(candidates);
    free(boxes);
    for (uint32_t t = 0; t < count; t++) {
        free(values[t]);
    }
}

int main(void) {
    FILE *results = fopen("results", "wb");
    jobs = fopen("jobs", "rb");
    if (jobs == NULL || results == NULL) {
        return EXIT_FAILURE;
    }
    for (uint32_t left = number(); left > 0U; left--) {
        static plausi_detector detector;
        const uint32_t size = number();
        void *file = take(size);
        fprintf(results, "%s\n", plausi_status_message(plausi_load_detector(&detector, file, size)));
        for (uint32_t frames = number(); frames > 0U; frames--) {
            judge_frame(&detector, results);
        }
        free(file);
    }
    return fclose(results) | fclose(jobs);
}
