/* Reads the container, the fields and the sections that every monitor file has. It refuses what Python refuses.
 * SPDX-License-Identifier: Apache-2.0 */
#include "reader.h"

#define MAX_FILE_BYTES 0x4000000U
#define HEADER_BYTES 32U
#define ENTRY_BYTES 16U

/* ---- The container ---- */

/* zlib's CRC-32, without its table. */
static uint32_t checksum(const uint8_t *bytes, size_t size) {
    uint32_t crc = 0xFFFFFFFFU;
    for (size_t i = 0U; i < size; i++) {
        crc ^= bytes[i];
        for (uint32_t bit = 0U; bit < 8U; bit++) {
            crc = (crc >> 1U) ^ (0xEDB88320U & (0U - (crc & 1U)));
        }
    }
    return ~crc;
}

static plausi_status check_header(const uint8_t *file, size_t size) {
    static const uint8_t magic[8] = {0x89U, 0x50U, 0x4CU, 0x41U, 0x55U, 0x53U, 0x49U, 0x0AU};
    plausi_status status = PLAUSI_ERROR_DAMAGED;
    bool ours = (size > 0U) && (size <= MAX_FILE_BYTES);
    for (size_t i = 0U; ours && (i < size) && (i < sizeof magic); i++) {
        ours = file[i] == magic[i];
    }
    if (!ours) {
        status = PLAUSI_ERROR_NOT_A_MONITOR;
    } else if (size < HEADER_BYTES) {
        /* cut short */
    } else if (u32_at(file, 2U) != 1U) {
        status = PLAUSI_ERROR_VERSION;
    } else {
        const uint32_t sections = u32_at(file, 5U);
        const bool whole = (u32_at(file, 4U) == size) && (u32_at(file, 3U) == checksum(&file[16], size - 16U));
        const bool table_fits = (sections <= 64U) && ((HEADER_BYTES + (ENTRY_BYTES * sections)) <= size);
        const bool reserved_is_zero = (u32_at(file, 6U) | u32_at(file, 7U)) == 0U;
        status = (whole && table_fits && reserved_is_zero) ? PLAUSI_LOADED : PLAUSI_ERROR_DAMAGED;
    }
    return status;
}

static plausi_status find_sections(reader *r, uint32_t size, uint32_t wanted) {
    static const char tags[] = "KNOWMODLRULEPREPTAPSPROJFUSETESTSIGMOFFSADPTnovltrakDETCBOXS";
    const uint8_t *table = &r->file[HEADER_BYTES];
    const uint32_t count = u32_at(r->file, 5U);
    uint32_t end = HEADER_BYTES + (ENTRY_BYTES * count);
    plausi_status status = PLAUSI_LOADED;
    for (uint32_t i = 0U; (status == PLAUSI_LOADED) && (i < count); i++) {
        const uint8_t *entry = &table[ENTRY_BYTES * i];
        const uint32_t required = u32_at(entry, 1U);
        const uint32_t length = u32_at(entry, 3U);
        bool sound =
            (required <= 1U) && (u32_at(entry, 2U) == end) && ((length % 16U) == 0U) && (length <= (size - end));
        bool known = false;
        for (uint32_t earlier = 0U; earlier < i; earlier++) {
            sound = sound && (u32_at(table, 4U * earlier) != u32_at(entry, 0U));
        }
        for (uint32_t s = 0U; s < SECTIONS; s++) {
            if ((((wanted >> s) & 1U) == 1U) && (u32_at((const uint8_t *)tags, s) == u32_at(entry, 0U))) {
                r->entries[s] = entry;
                known = true;
            }
        }
        if (!sound) {
            status = PLAUSI_ERROR_DAMAGED;
        } else if ((required == 1U) && !known) {
            status = PLAUSI_ERROR_UNKNOWN_SECTION;
        } else {
            end += length;
        }
    }
    return ((status == PLAUSI_LOADED) && (end != size)) ? PLAUSI_ERROR_DAMAGED : status;
}

/* Checks the container, and finds the sections that have a bit in `wanted`. Any other counts as unknown. */
SHARED plausi_status open_file(reader *r, const void *file, size_t size, uint32_t wanted) {
    (void)memset(r, 0, sizeof *r);
    r->ok = true;
    r->file = file;
    const plausi_status status = (file == NULL) ? PLAUSI_ERROR_ARGUMENT : check_header(r->file, size);
    return (status == PLAUSI_LOADED) ? find_sections(r, (uint32_t)size, wanted) : status;
}

/* ---- Fields ---- */

SHARED void require(reader *r, bool holds) { r->ok = r->ok && holds; }

static void require_zeros(reader *r, uint32_t from, uint32_t to) {
    for (uint32_t i = from; r->ok && (i < to); i++) {
        r->ok = r->at[i] == 0U;
    }
}

/* Leaves the present section, which must be used up, for the next to be read. */
SHARED void turn_to(reader *r, const uint8_t *entry) {
    require(r, (r->left < 16U) && (entry != NULL));
    require_zeros(r, 0U, r->left);
    if (r->ok) {
        r->at = &r->file[u32_at(entry, 2U)];
        r->left = u32_at(entry, 3U);
    }
}

/* Turns to a section that may be absent. */
SHARED bool turned_to(reader *r, uint32_t section) {
    const bool present = r->entries[section] != NULL;
    if (present) {
        turn_to(r, r->entries[section]);
    }
    return present;
}

SHARED const uint8_t *take(reader *r, uint32_t size) {
    const uint8_t *field = r->at;
    require(r, size <= r->left); /* which is a multiple of 4, so the padding fits too */
    require_zeros(r, size, padded(size));
    if (r->ok) {
        r->at = &field[padded(size)];
        r->left -= padded(size);
    }
    return field;
}

SHARED uint32_t take_number(reader *r, uint32_t low, uint32_t high) {
    const uint8_t *field = take(r, 4U);
    r->ok = r->ok && (u32_at(field, 0U) >= low) && (u32_at(field, 0U) <= high);
    return r->ok ? u32_at(field, 0U) : low;
}

SHARED const uint8_t *take_floats(reader *r, uint32_t count) {
    const uint8_t *field = take(r, 4U * count);
    r->ok = r->ok && all_finite(field, count);
    return field;
}

SHARED float take_real(reader *r) {
    const uint8_t *field = take_floats(r, 1U);
    return r->ok ? f32_at(field, 0U) : 0.0F;
}

SHARED float take_share(reader *r) {
    const float share = take_real(r);
    require(r, (share >= 0.0F) && (share <= 1.0F));
    return share;
}

/* Strict UTF-8 without a zero: no overlong form, no surrogate, nothing past U+10FFFF. */
static bool is_text(const uint8_t *bytes, uint32_t size) {
    uint8_t due = 0U;    /* continuation bytes */
    uint8_t low = 0x80U; /* the range of the next continuation byte */
    uint8_t high = 0xBFU;
    bool valid = true;
    for (uint32_t i = 0U; valid && (i < size); i++) {
        const uint32_t byte = bytes[i];
        if (due > 0U) {
            valid = (byte >= low) && (byte <= high);
            due--;
        } else if (byte < 0x80U) {
            valid = byte != 0U;
        } else {
            valid = (byte >= 0xC2U) && (byte <= 0xF4U);
            due = (byte < 0xE0U) ? 1U : ((byte < 0xF0U) ? 2U : 3U);
        }
        low = (byte == 0xE0U) ? 0xA0U : ((byte == 0xF0U) ? 0x90U : 0x80U);
        high = (byte == 0xEDU) ? 0x9FU : ((byte == 0xF4U) ? 0x8FU : 0xBFU);
    }
    return valid && (due == 0U);
}

SHARED const uint8_t *take_texts(reader *r, uint32_t count) {
    const uint8_t *first = r->at;
    for (uint32_t i = 0U; r->ok && (i < count); i++) {
        const uint32_t size = take_number(r, 0U, ANY);
        const uint8_t *bytes = take(r, size);
        r->ok = r->ok && is_text(bytes, size);
    }
    return first;
}

/* Returns the channels of an image or a map, or 0 for a flat tensor. */
SHARED uint32_t take_tensor(reader *r, uint32_t most, plausi_tensor *tensor) {
    const bool flat = take_number(r, 0U, 2U) == 0U;
    const uint32_t type = take_number(r, FLOAT32, LAST_TYPE);
    const uint32_t channels = take_number(r, 1U, most);
    uint32_t count = channels;
    for (uint32_t side = 0U; side < 2U; side++) {
        count *= take_number(r, 1U, flat ? 1U : (most / count));
    }
    (void)take(r, 4U); /* the slot */
    tensor->count = count;
    tensor->type = type_of_code(type);
    tensor->scale = take_real(r);
    require(r, tensor->scale > 0.0F);
    tensor->zero_point = (int32_t)take_number(r, 0U, ANY);
    const uint8_t *name = take_texts(r, 1U);
    if (r->ok) {
        tensor->name = text_of(name);
    }
    return flat ? 0U : channels;
}

SHARED const uint8_t *take_linear(reader *r, uint32_t inputs, uint32_t outputs) {
    const uint8_t *linear = r->at;
    (void)take_number(r, inputs, inputs);
    (void)take_number(r, outputs, outputs);
    const uint32_t type = take_number(r, FLOAT32, INT8);
    (void)take_floats(r, 2U * outputs);
    (void)((type == INT8) ? take(r, inputs * outputs) : take_floats(r, inputs * outputs));
    return linear;
}

/* ---- Sections ---- */

SHARED void read_knowledge(reader *r, plausi_private *m) {
    turn_to(r, r->entries[KNOW]);
    m->classes = take_number(r, 2U, MAX_CLASSES);
    m->groups = take_number(r, 1U, MAX_VALUES);
    m->sizes = r->at;
    for (uint32_t g = 0U; g < m->groups; g++) {
        m->values += take_number(r, 1U, MAX_VALUES);
    }
    require(r, m->values <= MAX_VALUES);
    m->ids = r->at;
    uint32_t lowest = 0U;
    for (uint32_t c = 0U; c < m->classes; c++) {
        lowest = take_number(r, lowest, 0x7FFFFFFFU) + 1U;
    }
    m->choices = take(r, 2U * m->classes * m->groups);
    for (uint32_t i = 0U; r->ok && (i < (m->classes * m->groups)); i++) {
        r->ok = u16_at(m->choices, i) < u32_at(m->sizes, i % m->groups);
    }
    m->names = take_texts(r, m->classes);
    m->group_names = take_texts(r, m->groups);
    m->value_names = take_texts(r, m->values);
}

static void read_preprocessing(reader *r, bool grey) {
    static const uint8_t highs[5] = {2U, 1U, 1U, 2U, 255U}; /* fit, cut first, alignment, rounding, padding */
    for (uint32_t i = 0U; i < 5U; i++) {
        (void)take_number(r, 0U, highs[i]);
    }
    (void)take_number(r, 0U, grey ? 3U : 0U); /* equalise */
    const float share = take_share(r);
    const uint32_t count = take_number(r, 0U, 99U);
    require(r, (share >= 0.1F) && ((count % 99U) == 0U));
    (void)take_floats(r, count); /* the fingerprint */
}

/* Reads MODL and PREP. `most` is the most values that the model's output may have. Returns the output's channels, or
 * 0 if it is flat. */
SHARED uint32_t read_model(reader *r, uint32_t most, plausi_tensor *output, plausi_private_probe *probe) {
    turn_to(r, r->entries[MODL]);
    probe->model = r->at;
    (void)take(r, 32U);               /* the digest */
    (void)take_number(r, 0U, 1U);     /* the format */
    (void)take_number(r, 1U, 65536U); /* the batch */
    (void)take_number(r, 0U, 3U);     /* the resize */
    (void)take_number(r, 0U, 1U);     /* BGR */
    for (uint32_t i = 0U; i < 7U; i++) {
        const float value = take_real(r); /* the divisor, three means, three deviations */
        require(r, (value > 0.0F) || ((i >= 1U) && (i <= 3U)));
    }
    const uint32_t channels = take_tensor(r, 192000000U, output); /* the input, which the output overwrites */
    require(r, (channels == 1U) || (channels == 3U));
    r->output = r->at;
    const uint32_t output_channels = take_tensor(r, most, output);
    (void)take_texts(r, take_number(r, 0U, ANY));
    if (turned_to(r, PREP)) {
        read_preprocessing(r, channels == 1U);
    }
    return output_channels;
}

/* Returns the code of the score. */
SHARED uint32_t read_rule(reader *r, float *threshold) {
    turn_to(r, r->entries[RULE]);
    const uint32_t score = take_number(r, FUSED, ATTRIBUTES);
    (void)take_number(r, 0U, 2U); /* the guarantee */
    (void)take(r, 8U);            /* frames and tracks */
    (void)take_number(r, 0U, 1U); /* seen in training */
    *threshold = take_real(r);
    for (uint32_t i = 0U; i < 4U; i++) {
        (void)take_share(r);
    }
    if (turned_to(r, TRAK)) {
        (void)take_number(r, 0U, 1U); /* by track */
        (void)take_number(r, 0U, 1U); /* cross-validated */
    }
    return score;
}
