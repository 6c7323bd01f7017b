/* Loads a classifier's monitor, and runs its self-test.
 * SPDX-License-Identifier: Apache-2.0 */
#include "crops.h"
#include "reader.h"

#define MAX_FEATURES 65536U
#define MAX_COORDINATES 63U
#define MAX_SUBJECTS 1000U
#define MAX_MARKED 4096U

/* Returns the highest. */
static uint32_t take_indices(reader *r, uint32_t count, const uint8_t **indices) {
    uint32_t top = 0U;
    *indices = take(r, 2U * count);
    for (uint32_t i = 0U; r->ok && (i < count); i++) {
        top = (u16_at(*indices, i) > top) ? u16_at(*indices, i) : top;
    }
    return top;
}

/* Takes tensor t of the monitor, with the range of its type. Returns its channels, or 0 if it is flat. */
static uint32_t take_checked_tensor(reader *r, plausi_monitor *monitor, size_t t, uint32_t most) {
    /* By type: float32, int8, uint8, float16, float64, int16, uint16, int32, int64. */
    static const uint8_t value_bits[LAST_TYPE + 1U] = {0U, 7U, 8U, 0U, 0U, 15U, 16U, 31U, 31U};
    const uint8_t *field = r->at;
    const uint32_t channels = take_tensor(r, most, &monitor->tensors[t]);
    if (r->ok) {
        const uint32_t bits = value_bits[u32_at(field, 1U)];
        const uint32_t levels = (uint32_t)1U << bits;
        monitor->internal.tensors[t].high = (float)levels - 1.0F;
        monitor->internal.tensors[t].low = ((bits % 8U) == 0U) ? 0.0F : -(float)levels;
    }
    return channels;
}

/* Of the tensor that was taken last, as the first of the monitor's. */
static void require_scores(reader *r, const plausi_monitor *monitor, uint32_t channels) {
    require(r, (channels == 0U) && (monitor->tensors[0].count == monitor->internal.classes));
}

static void read_taps(reader *r, plausi_monitor *monitor) {
    plausi_private *m = &monitor->internal;
    turn_to(r, r->entries[TAPS]);
    require_scores(r, monitor, take_checked_tensor(r, monitor, 0U, m->classes));
    require(r, take_indices(r, m->classes, &m->order) < m->classes);
    (void)memset(m->along, 0, sizeof(float) * m->classes);
    for (uint32_t c = 0U; r->ok && (c < m->classes); c++) {
        r->ok = m->along[u16_at(m->order, c)] == 0.0F; /* no class comes twice */
        m->along[u16_at(m->order, c)] = 1.0F;
    }
    m->probabilities = take_number(r, 0U, 1U) == 1U;
    monitor->tensor_count = 1U + take_number(r, 1U, PLAUSI_MAX_TENSORS - 1U);
    for (size_t t = 1U; t < monitor->tensor_count; t++) {
        plausi_private_tensor *tap = &m->tensors[t];
        (void)take_checked_tensor(r, monitor, t, MAX_FEATURES);
        const uint32_t size = (uint32_t)monitor->tensors[t].count;
        const uint32_t cells = take_number(r, 0U, size);
        tap->terms = take_number(r, fewer(cells, 1U), (cells == 0U) ? 0U : fewer(size, (4U * MAX_FEATURES) / cells));
        tap->width = (cells == 0U) ? size : cells;
        const uint32_t last_corner = take_indices(r, cells, &tap->corners);
        const uint32_t reach = take_indices(r, tap->terms, &tap->window);
        require(r, (last_corner + reach) < size);
    }
}

/* That counts as an unknown section, so it is asked before any other section is read. */
static bool names_unknown_signal(const reader *r) {
    const uint8_t *entry = r->entries[ADPT];
    bool unknown = false;
    if ((entry != NULL) && (u32_at(entry, 3U) > 0U)) {
        const uint8_t *section = &r->file[u32_at(entry, 2U)];
        const uint32_t used = u32_at(section, 0U);
        const bool whole = (used <= 64U) && (used < (u32_at(entry, 3U) / 4U));
        for (uint32_t i = 1U; whole && (i <= used); i++) {
            unknown = (u32_at(section, i) >= FIELD_SIGNALS) || unknown;
        }
    }
    return unknown;
}

static void read_adaptation(reader *r, plausi_private *m, uint32_t outputs) {
    m->adaptation = r->at;
    const uint32_t used = take_number(r, 1U, 64U);
    (void)take(r, 4U * used); /* the signals, which names_unknown_signal has seen */
    (void)take_floats(r, 3U + (2U * used)); /* the coefficients and the least match */
    m->subjects = take_number(r, 0U, MAX_SUBJECTS);
    m->subject_texts = take_texts(r, m->subjects * (2U + m->groups));
    const uint32_t matches = m->classes + m->subjects + 2U;
    m->matcher = take_linear(r, outputs, matches);
    m->marked = r->at;
    const uint32_t count = take_number(r, 0U, MAX_MARKED);
    const uint8_t *rows;
    require(r, take_indices(r, count, &rows) < m->classes);
    (void)take_floats(r, count * (1U + matches));
}

static void read_fusion(reader *r, plausi_private *m, uint32_t taps) {
    uint32_t embedded = 0U;
    uint32_t outputs = 0U;
    turn_to(r, r->entries[FUSE]);
    for (uint32_t t = 1U; t <= taps; t++) {
        plausi_private_tensor *tap = &m->tensors[t];
        const uint32_t axes = take_number(r, 1U, m->values);
        const uint32_t coordinates = take_number(r, 0U, MAX_COORDINATES);
        tap->projection = take_linear(r, tap->width, axes + 1U + coordinates);
        tap->directions = take_linear(r, axes, m->classes);
        tap->templates = take_linear(r, coordinates, m->classes);
        embedded += axes;
        outputs += axes + 1U + coordinates;
    }
    m->decoder = take_linear(r, embedded, m->values);
    m->coefficients = take_floats(r, 2U * (1U + FIRST_SIGNAL + (SIGNALS * taps)));
    if (turned_to(r, NOVL)) {
        m->novelty = take_linear(r, FIRST_SIGNAL + ((SIGNALS + 1U) * taps), m->values);
    }
    if (turned_to(r, ADPT)) {
        read_adaptation(r, m, outputs);
    }
}

static void read_tests(reader *r, plausi_private *m, uint32_t taps) {
    turn_to(r, r->entries[TEST]);
    m->test_count = take_number(r, 1U, MAX_TESTS);
    m->tests = r->at;
    for (uint32_t i = 0U; i < m->test_count; i++) {
        (void)take(r, 4U); /* the seed */
        (void)take_number(r, 0U, NO_CLASS);
        (void)take_floats(r, 2U);
    }
    m->probe.recorded = take_floats(r, m->classes + (SKETCH * taps));
    turn_to(r, r->entries[TEST]); /* only to leave it */
}

static plausi_status read_sections(reader *r, plausi_monitor *monitor, float *scratch, size_t scratch_floats) {
    plausi_private *m = &monitor->internal;
    plausi_status status = PLAUSI_ERROR_DAMAGED;
    read_knowledge(r, m);
    if (!r->ok) {
        /* its sizes mean nothing */
    } else if (scratch_floats < PLAUSI_SCRATCH_FLOATS(m->classes, m->values)) {
        status = PLAUSI_ERROR_SCRATCH;
    } else {
        const uint32_t room = 64U * ((m->values / 64U) + 1U); /* for the values, in whole vectors */
        m->reading = scratch;
        m->embedding = &scratch[room]; /* with one vector more, for the outlier score and the template coordinates */
        m->along = &scratch[(2U * room) + 64U];
        m->matches = &scratch[PLAUSI_SCRATCH_FLOATS(m->classes, m->values)];
        require_scores(r, monitor, read_model(r, m->classes, &monitor->tensors[0], &m->probe));
        read_taps(r, monitor);
        m->single = turned_to(r, SIGM);
        if (m->single) { /* the caller passes the one logit z as 0 and z */
            require(r, (take_number(r, 1U, 1U) == 1U) && (m->classes == 2U));
            const uint8_t *logits = r->ok ? &r->file[u32_at(r->entries[TAPS], 2U)] : NULL;
            for (uint32_t i = 0U; r->ok && (i < (36U + u32_at(logits, 8U))); i++) {
                r->ok = logits[i] == r->output[i]; /* they are one tensor */
            }
        }
        const uint32_t taps = (uint32_t)monitor->tensor_count - 1U;
        turn_to(r, r->entries[PROJ]);
        m->autoencoder = take_linear(r, m->tensors[1].width, m->values);
        m->score = read_rule(r, &monitor->threshold);
        if (m->score == FUSED) {
            read_fusion(r, m, taps);
        } else {
            const bool unfused = (r->entries[FUSE] == NULL) && (r->entries[NOVL] == NULL) && (r->entries[ADPT] == NULL);
            require(r, unfused && (taps == 1U));
        }
        if (turned_to(r, OFFS)) {
            m->offsets = take_floats(r, m->classes);
            require(r, m->score != ATTRIBUTES);
        }
        read_tests(r, m, taps);
        if (!r->ok) {
            status = PLAUSI_ERROR_DAMAGED;
        } else if ((m->matcher != NULL) &&
                   (scratch_floats < PLAUSI_ADAPTED_SCRATCH_FLOATS(m->classes, m->values, m->subjects))) {
            status = PLAUSI_ERROR_SCRATCH;
        } else {
            status = PLAUSI_LOADED;
        }
    }
    return status;
}

static bool passes_self_tests(plausi_monitor *monitor) {
    const plausi_private *m = &monitor->internal;
    bool passed = true;
    for (uint32_t i = 0U; passed && (i < m->test_count); i++) {
        const uint8_t *test = &m->tests[16U * i];
        const frame made = {NULL, u32_at(test, 0U)};
        const plausi_verdict got = judge(monitor, &made);
        const bool judged = got.reason != PLAUSI_REASON_BAD_INPUT;
        const float score = judged ? got.score : 0.0F;
        const float size = at_least(at_least(fabsf(score), fabsf(f32_at(test, 2U))), 1.0F);
        passed = (m->predicted == u32_at(test, 1U)) && is_close(score, f32_at(test, 2U), size) &&
                 is_close(judged ? got.distance : 0.0F, f32_at(test, 3U), 1.0F);
    }
    return passed;
}

plausi_status plausi_load(plausi_monitor *monitor, const void *file, size_t size, float *scratch,
                          size_t scratch_floats) {
    plausi_status status = PLAUSI_ERROR_ARGUMENT;
    if (monitor != NULL) {
        reader r;
        (void)memset(monitor, 0, sizeof *monitor);
        if (scratch != NULL) {
            status = open_file(&r, file, size, CLASSIFIER_SECTIONS);
        }
        if (status == PLAUSI_LOADED) {
            monitor->internal.safe_end = &r.file[size - fewer((uint32_t)size, 256U)];
            status = names_unknown_signal(&r) ? PLAUSI_ERROR_UNKNOWN_SECTION
                                              : read_sections(&r, monitor, scratch, scratch_floats);
        }
        if (status == PLAUSI_LOADED) {
            status = passes_self_tests(monitor) ? PLAUSI_LOADED : PLAUSI_ERROR_SELF_TEST;
        }
        if (status == PLAUSI_LOADED) {
            monitor->internal.reason = PLAUSI_REASON_FAULT;
            monitor->internal.seal = SEAL;
        } else {
            (void)memset(monitor, 0, sizeof *monitor);
        }
    }
    return status;
}
