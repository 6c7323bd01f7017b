/* A libFuzzer target. It mends the checksum, and passes over a failed self-test, so that odd files get as far as they
 * can. check_fuzzing.py appends it to the runtime, whose static functions it calls. */
#include <assert.h>
#include <stdlib.h>

static void judge_a_frame(plausi_monitor *monitor, const uint8_t *bytes, size_t size, bool as_floats) {
    plausi_input inputs[PLAUSI_MAX_TENSORS];
    for (size_t t = 0; t < monitor->tensor_count; t++) {
        const plausi_type type = as_floats ? PLAUSI_FLOAT32 : monitor->tensors[t].type;
        const size_t count = monitor->tensors[t].count;
        uint8_t *values = malloc(count * (type == PLAUSI_FLOAT32 ? 4 : 1));
        for (size_t i = 0; i < count; i++) {
            const uint8_t byte = bytes[(size - 1 - i % size + t) % size];
            if (type == PLAUSI_FLOAT32) {
                ((float *)values)[i] = byte == 0x89 && as_floats ? NAN : (float)(int8_t)byte / 16;
            } else {
                values[i] = byte;
            }
        }
        inputs[t] = (plausi_input){values, count, type};
    }
    const plausi_verdict verdict = plausi_check(monitor, inputs, monitor->tensor_count);
    assert(verdict.accepted == (verdict.reason == PLAUSI_REASON_OK));
    assert(verdict.accepted == (verdict.score <= monitor->threshold));
    plausi_verify(monitor, inputs, monitor->tensor_count, NULL);
    char line[40];
    plausi_explain(monitor, line, sizeof line);
    assert(is_text((const uint8_t *)line, (uint32_t)strlen(line)));
    plausi_attribute seen;
    assert(plausi_seen(monitor, monitor->internal.groups - 1, &seen) == is_finite(verdict.score));
    const plausi_text label = plausi_label(monitor, verdict.class_id);
    assert(is_text((const uint8_t *)label.bytes, (uint32_t)label.size));
    for (size_t t = 0; t < monitor->tensor_count; t++) {
        free((void *)inputs[t].values);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static float room[PLAUSI_ADAPTED_SCRATCH_FLOATS(MAX_CLASSES, MAX_VALUES, MAX_SUBJECTS)];
    uint8_t *file = memcpy(malloc(size), data, size);
    if (size >= HEADER_BYTES) {
        const uint32_t crc = checksum(&file[16], size - 16);
        memcpy(&file[12], &crc, sizeof crc);
    }
    plausi_monitor monitor;
    const plausi_status status = plausi_load(&monitor, file, size, room, sizeof room / sizeof(float));
    assert((status == PLAUSI_LOADED) == (monitor.tensor_count > 0));
    if (status == PLAUSI_LOADED || status == PLAUSI_ERROR_SELF_TEST) {
        /* Again without the self-test, and with scratch space of the exact size. */
        reader r;
        assert(open_file(&r, file, size, CLASSIFIER_SECTIONS) == PLAUSI_LOADED);
        const uint8_t *sizes = &file[u32_at(r.entries[KNOW], 2)];
        uint32_t values = 0;
        for (uint32_t g = 0; g < u32_at(sizes, 1); g++) {
            values += u32_at(sizes, 2 + g);
        }
        size_t floats = PLAUSI_SCRATCH_FLOATS(u32_at(sizes, 0), values);
        if (r.entries[ADPT] != NULL) {
            const uint8_t *adaptation = &file[u32_at(r.entries[ADPT], 2)];
            const uint32_t subjects = u32_at(adaptation, 4 + 3 * u32_at(adaptation, 0));
            floats = PLAUSI_ADAPTED_SCRATCH_FLOATS(u32_at(sizes, 0), values, subjects);
        }
        float *scratch = malloc(floats * sizeof(float));
        monitor = (plausi_monitor){.internal = {.safe_end = &file[size - fewer((uint32_t)size, 256)], .seal = SEAL}};
        assert(read_sections(&r, &monitor, scratch, floats) == PLAUSI_LOADED);
        judge_a_frame(&monitor, file, size, false);
        judge_a_frame(&monitor, file, size, true);
        const plausi_private_extent input = extent_of(&monitor.internal.probe.model[INPUT_FIELD]);
        const size_t count = input.channels * input.height * input.width;
        for (plausi_type type = PLAUSI_FLOAT32; type <= PLAUSI_UINT8 && count <= 4096; type++) {
            void *values = malloc(count * (type == PLAUSI_FLOAT32 ? 4 : 1));
            assert(plausi_probe(&monitor, values, count, type) || type != PLAUSI_FLOAT32);
            free(values);
        }
        free(scratch);
    }
    free(file);
    return 0;
}
