/* What the conformance vectors cannot say: misuse of the C interface. Prints each check that fails. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plausi_file.h"

#define FLOATS PLAUSI_FILE_SCRATCH_FLOATS
#define CHECK(holds) ((holds) ? (void)0 : (failures++, (void)printf("line %d: %s\n", __LINE__, #holds)))

static int failures;
static plausi_monitor monitor;
static float scratch[FLOATS];

/* For the monitor of test_runtime.py, whose features are its two attribute values. */
static const float first[2] = {1, 0}, second[2] = {0, 1};
static const plausi_input good[3] = {
    {first, 2, PLAUSI_FLOAT32}, {first, 2, PLAUSI_FLOAT32}, {first, 2, PLAUSI_FLOAT32}};
static const char accepted[] = "Stra\303\237e accepted: seen as \360\237\233\221";

static plausi_status load(void) { return plausi_load(&monitor, plausi_file, sizeof plausi_file, scratch, FLOATS); }

static bool explains(const plausi_monitor *which, const char *due) {
    char line[100];
    return plausi_explain(which, line, sizeof line) == strlen(due) && strcmp(line, due) == 0;
}

static bool rejects(plausi_monitor *which, const plausi_input *inputs, size_t count, plausi_reason reason) {
    plausi_attribute seen;
    const plausi_verdict v = plausi_check(which, inputs, count);
    return !v.accepted && v.reason == reason && v.class_id == -1 && v.score == INFINITY &&
           !plausi_seen(which, 0, &seen);
}

static void a_monitor_that_is_not_loaded_rejects(void) {
    CHECK(rejects(NULL, good, 2, PLAUSI_REASON_FAULT) && explains(NULL, "frame rejected: no monitor is loaded"));
    CHECK(rejects(&monitor, good, 0, PLAUSI_REASON_FAULT) && plausi_label(&monitor, 0).size == 0);
    memset(&monitor, 0xA5, sizeof monitor);
    CHECK(rejects(&monitor, good, 2, PLAUSI_REASON_FAULT) &&
          explains(&monitor, "frame rejected: no monitor is loaded"));
}

static void a_failed_load_undoes_an_earlier_one(void) {
    CHECK(plausi_load(NULL, plausi_file, sizeof plausi_file, scratch, FLOATS) == PLAUSI_ERROR_ARGUMENT);
    CHECK(plausi_load(&monitor, NULL, sizeof plausi_file, scratch, FLOATS) == PLAUSI_ERROR_ARGUMENT);
    CHECK(plausi_load(&monitor, plausi_file, sizeof plausi_file, NULL, FLOATS) == PLAUSI_ERROR_ARGUMENT);
    CHECK(plausi_load(&monitor, plausi_file, (64U << 20) + 1, scratch, FLOATS) == PLAUSI_ERROR_NOT_A_MONITOR);
    CHECK(load() == PLAUSI_LOADED && plausi_check(&monitor, good, 2).accepted);
    CHECK(plausi_load(&monitor, plausi_file, sizeof plausi_file, scratch, FLOATS - 1) == PLAUSI_ERROR_SCRATCH);
    CHECK(rejects(&monitor, good, 2, PLAUSI_REASON_FAULT) && monitor.tensor_count == 0);
}

static void a_self_test_is_never_taken_for_a_frame(void) {
    plausi_attribute seen;
    CHECK(load() == PLAUSI_LOADED && !plausi_seen(&monitor, 0, &seen));
    CHECK(explains(&monitor, "frame rejected: a check needs an input for each tensor"));
}

static void wrong_inputs_are_rejected_and_forgotten(void) {
    const plausi_input wrong[] = {{NULL, 2, PLAUSI_FLOAT32}, {first, 2, PLAUSI_INT8}, {first, 2, (plausi_type)7}};
    CHECK(rejects(&monitor, NULL, 2, PLAUSI_REASON_FAULT));
    CHECK(rejects(&monitor, good, 1, PLAUSI_REASON_FAULT) && rejects(&monitor, good, 3, PLAUSI_REASON_FAULT));
    for (size_t i = 0; i < 3; i++) {
        const plausi_input inputs[2] = {good[0], wrong[i]};
        CHECK(rejects(&monitor, inputs, 2, PLAUSI_REASON_BAD_INPUT));
        CHECK(explains(&monitor, "frame rejected: an input has the wrong count or type"));
        CHECK(plausi_check(&monitor, good, 2).accepted && explains(&monitor, accepted));
    }
    CHECK(!plausi_seen(&monitor, 0, NULL) && plausi_label(&monitor, 5).size == 0);
}

static void a_long_line_is_cut_between_characters(void) {
    const size_t length = sizeof accepted - 1;
    CHECK(plausi_check(&monitor, good, 2).accepted && plausi_explain(&monitor, NULL, 9) == length);
    for (size_t size = 0; size <= length + 2; size++) {
        char line[sizeof accepted + 2];
        memset(line, '#', sizeof line);
        CHECK(plausi_explain(&monitor, line, size) == length && line[size] == '#');
        if (size > 0) {
            const size_t kept = size > length ? length : size > length - 4 ? length - 4 : size == 6 ? 4 : size - 1;
            CHECK(strlen(line) == kept && memcmp(line, accepted, kept) == 0);
        }
    }
}

static void monitors_share_a_file_and_nothing_else(void) {
    static plausi_monitor another;
    static float room[FLOATS];
    const plausi_input inputs[2] = {good[0], {second, 2, PLAUSI_FLOAT32}};
    CHECK(plausi_check(&monitor, good, 2).accepted);
    CHECK(plausi_load(&another, plausi_file, sizeof plausi_file, room, FLOATS) == PLAUSI_LOADED);
    CHECK(plausi_check(&another, inputs, 2).reason == PLAUSI_REASON_OTHER_CLASS && explains(&monitor, accepted));
}

static void a_monitor_describes_its_tensors(void) {
    const plausi_tensor *tap = &monitor.tensors[1];
    CHECK(monitor.tensor_count == 2 && monitor.threshold == 0.5F && monitor.tensors[0].count == 2);
    CHECK(tap->name.size == 6 && memcmp(tap->name.bytes, "hidden", 6) == 0);
    CHECK(tap->count == 2 && tap->type == PLAUSI_UINT8 && tap->scale == 0.05F && tap->zero_point == 20);
}

static void the_probe_check_fails_closed(void) {
    static plausi_monitor empty;
    float input[3 * 8 * 8] = {0};
    plausi_text name = {"stale", 5};
    CHECK(!plausi_probe(NULL, input, 192, PLAUSI_FLOAT32) && !plausi_probe(&empty, input, 192, PLAUSI_FLOAT32));
    CHECK(!plausi_probe(&monitor, NULL, 192, PLAUSI_FLOAT32) && !plausi_probe(&monitor, input, 191, PLAUSI_FLOAT32));
    CHECK(!plausi_probe(&monitor, input, 192, PLAUSI_UINT8) && input[0] == 0);
    CHECK(plausi_probe(&monitor, input, 192, PLAUSI_FLOAT32) && input[0] > 0);
    CHECK(!plausi_verify(&empty, good, 0, &name) && name.size == 0 && !plausi_verify(NULL, good, 2, NULL));
    CHECK(!plausi_verify(&monitor, NULL, 2, NULL) && !plausi_verify(&monitor, good, 0, NULL));
    CHECK(!plausi_verify(&monitor, good, 2, &name) && name.size == 6 && memcmp(name.bytes, "logits", 6) == 0);
}

static void misuse_never_confirms_a_track(void) {
    const plausi_verdict verdict = plausi_check(&monitor, good, 2), fault = plausi_check(NULL, good, 2);
    for (int misuse = 0; misuse < 3; misuse++) {
        plausi_track track = {0};
        for (int frame = 1; frame <= 3; frame++) {
            CHECK(plausi_track_crop(&track, PLAUSI_TRACK_STEADY, &verdict).class_id == (frame == 3 ? 0 : -1));
        }
        const plausi_track_verdict ended = plausi_track_crop(&track, (plausi_track_rule)(misuse == 0 ? 2 : 0),
                                                             misuse == 0 ? &verdict : misuse == 1 ? &fault : NULL);
        CHECK(ended.state == PLAUSI_TRACK_PENDING && ended.class_id == -1);
        CHECK(plausi_track_crop(&track, PLAUSI_TRACK_STEADY, &verdict).state == PLAUSI_TRACK_PENDING);
    }
    CHECK(plausi_track_crop(NULL, PLAUSI_TRACK_STEADY, &verdict).state == PLAUSI_TRACK_PENDING);
}

static void no_status_is_a_reason(void) {
    for (int code = PLAUSI_ERROR_SELF_TEST; code <= PLAUSI_LOADED; code++) {
        CHECK(strcmp(plausi_reason_name((plausi_reason)code), "fault") == 0);
        CHECK(strcmp(plausi_status_message((plausi_status)code), "unknown status") != 0);
    }
    for (int code = PLAUSI_REASON_OK; code <= PLAUSI_REASON_FAULT; code++) {
        CHECK(strcmp(plausi_status_message((plausi_status)code), "unknown status") == 0);
    }
}

int main(void) {
    a_monitor_that_is_not_loaded_rejects();
    a_failed_load_undoes_an_earlier_one();
    a_self_test_is_never_taken_for_a_frame();
    wrong_inputs_are_rejected_and_forgotten();
    a_long_line_is_cut_between_characters();
    monitors_share_a_file_and_nothing_else();
    a_monitor_describes_its_tensors();
    the_probe_check_fails_closed();
    misuse_never_confirms_a_track();
    no_status_is_a_reason();
    return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
