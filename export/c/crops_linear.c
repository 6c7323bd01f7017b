/* A classifier's linear maps and sums, in vectors where the processor has them.
 * SPDX-License-Identifier: Apache-2.0 */
#include "crops.h"

SHARED float sum_of_squares(const float *x, size_t count) {
    float sum = 0.0F;
    size_t done = 0U;
#ifdef ROOMY
    float lanes[16] = {0}; /* partial sums, which a compiler may keep in vectors without reordering an addition */
    for (; (done + 16U) <= count; done += 16U) {
        for (size_t i = 0U; i < 16U; i++) {
            lanes[i] += x[done + i] * x[done + i];
        }
    }
    for (size_t i = 0U; i < 4U; i++) {
        sum += (lanes[i] + lanes[i + 8U]) + (lanes[i + 4U] + lanes[i + 12U]);
    }
#endif
    for (size_t i = done; i < count; i++) {
        sum += x[i] * x[i];
    }
    return sum;
}

/* x[highest(x, count)], without waiting for each comparison. */
SHARED float top_of(const float *x, uint32_t count) {
#ifdef ROOMY
    float tops[4] = {x[0], x[0], x[0], x[0]};
    size_t done = 0U;
    for (; (done + 4U) <= count; done += 4U) {
        for (size_t i = 0U; i < 4U; i++) {
            tops[i] = at_least(tops[i], x[done + i]);
        }
    }
    for (size_t i = done; i < count; i++) {
        tops[0] = at_least(tops[0], x[i]);
    }
    const float top = at_least(at_least(tops[0], tops[1]), at_least(tops[2], tops[3]));
#else
    const float top = x[highest(x, count)];
#endif
    return top;
}

#ifdef VECTORS
/* Compilers keep the plain loop's sums in memory. Here up to 80 of them stay in registers. */
#ifdef __AVX512F__
#define WIDTH 16U
typedef __m512 vector;
static vector widened(const uint8_t *at) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)at)));
}
#define LOAD(at) _mm512_loadu_ps((const void *)(at))
#define STORE _mm512_storeu_ps
#define SPREAD _mm512_set1_ps
#define MULTIPLY_ADD _mm512_fmadd_ps
#define NONZERO(x) _mm512_cmp_ps_mask((x), SPREAD(0.0F), _CMP_NEQ_UQ)
#else
#define WIDTH 8U
typedef __m256 vector;
static vector widened(const uint8_t *at) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)at)));
}
#define LOAD(at) _mm256_loadu_ps((const void *)(at))
#define STORE _mm256_storeu_ps
#define SPREAD _mm256_set1_ps
#define MULTIPLY_ADD _mm256_fmadd_ps
#define NONZERO(x) _mm256_movemask_ps(_mm256_cmp_ps((x), SPREAD(0.0F), _CMP_NEQ_UQ))
#endif

/* `item` and `columns` are constants wherever this is inlined. It reads x up to the next multiple of 64. */
__attribute__((always_inline)) static inline void add_columns(const uint8_t *rows, size_t stride, size_t item,
                                                              size_t columns, const float *x, size_t count,
                                                              float *sums) {
    vector total[80U / WIDTH];
#pragma GCC unroll 10
    for (size_t v = 0U; v < (columns / WIDTH); v++) {
        total[v] = LOAD(&sums[v * WIDTH]);
    }
    for (size_t first = 0U; first < count; first += 64U) {
        uint64_t bits = 0U;
#pragma GCC unroll 8
        for (size_t i = 0U; i < 64U; i += WIDTH) {
            bits |= (uint64_t)NONZERO(LOAD(&x[first + i])) << i;
        }
        if ((count - first) < 64U) {
            bits &= ((uint64_t)1U << (count - first)) - 1U;
        }
        for (; bits != 0U; bits &= bits - 1U) {
            const size_t i = first + (size_t)__builtin_ctzll(bits);
#pragma GCC unroll 10
            for (size_t v = 0U; v < (columns / WIDTH); v++) {
                const uint8_t *at = &rows[(i * stride) + (v * WIDTH * item)];
                total[v] = MULTIPLY_ADD((item == 1U) ? widened(at) : LOAD(at), SPREAD(x[i]), total[v]);
            }
        }
    }
#pragma GCC unroll 10
    for (size_t v = 0U; v < (columns / WIDTH); v++) {
        STORE(&sums[v * WIDTH], total[v]);
    }
}
#elif defined(ROOMY)
/* Fixed bounds and sums that alias nothing let a compiler use vectors, even at -O2. */
static inline void add_columns(const uint8_t *rows, size_t stride, size_t item, size_t columns, const float *x,
                               size_t count, float *sums) {
    float total[80];
    (void)memcpy(total, sums, sizeof(float) * columns);
    for (size_t i = 0U; i < count; i++) {
        const uint8_t *row = &rows[i * stride];
        for (size_t first = 0U; (first < columns) && (x[i] != 0.0F); first += 16U) {
            if (item == 1U) {
                for (size_t j = 0U; j < 16U; j++) {
                    total[first + j] += x[i] * (float)(int8_t)row[first + j];
                }
            } else {
                for (size_t j = 0U; j < 16U; j++) {
                    total[first + j] += x[i] * f32_at(row, first + j);
                }
            }
        }
    }
    (void)memcpy(sums, total, sizeof(float) * columns);
}
#endif

#ifdef ROOMY
/* Reads past the end of each row, into sums that are never used. */
static void add_vectors(const uint8_t *rows, size_t outputs, bool int8, const float *x, size_t count, float *sums) {
    size_t column = 0U;
    while (column < outputs) {
        const bool narrow = (outputs - column) <= 48U;
        const bool wide = ((outputs - column) > 64U) && ((outputs - column) <= 80U); /* spares a pass for a few */
        if (int8 && wide) {
            add_columns(&rows[column], outputs, 1U, 80U, x, count, &sums[column]);
        } else if (wide) {
            add_columns(&rows[4U * column], 4U * outputs, 4U, 80U, x, count, &sums[column]);
        } else if (int8 && narrow) {
            add_columns(&rows[column], outputs, 1U, 48U, x, count, &sums[column]);
        } else if (int8) {
            add_columns(&rows[column], outputs, 1U, 64U, x, count, &sums[column]);
        } else if (narrow) {
            add_columns(&rows[4U * column], 4U * outputs, 4U, 48U, x, count, &sums[column]);
        } else {
            add_columns(&rows[4U * column], 4U * outputs, 4U, 64U, x, count, &sums[column]);
        }
        column += wide ? 80U : 64U;
    }
}
#endif

/* sums += x @ weights[first : first + count]. It skips the inputs that are zero: after a ReLU, most are. */
SHARED void add_rows(const plausi_private *m, const uint8_t *linear, uint32_t first, const float *x, uint32_t count,
                     float *restrict sums) {
    const size_t outputs = outputs_of(linear);
    const bool int8 = u32_at(linear, 2U) == INT8;
    const size_t stride = int8 ? outputs : (4U * outputs);
    const uint8_t *rows = &linear[12U + (8U * outputs) + (first * stride)];
    size_t done = 0U;
#ifdef ROOMY
    if (&rows[count * stride] <= m->safe_end) {
        add_vectors(rows, outputs, int8, x, count, sums);
        done = count;
    }
#else
    (void)m;
#endif
    for (size_t i = done; i < count; i++) {
        const float factor = x[i];
        const uint8_t *row = &rows[i * stride];
        if (factor == 0.0F) {
            /* adds nothing */
        } else if (int8) {
            for (size_t j = 0U; j < outputs; j++) {
                sums[j] += factor * (float)(int8_t)row[j];
            }
        } else {
            for (size_t j = 0U; j < outputs; j++) {
                sums[j] += factor * f32_at(row, j);
            }
        }
    }
}

SHARED void apply(const plausi_private *m, const uint8_t *linear, const float *x, float *sums) {
    start_sums(linear, sums);
    add_rows(m, linear, 0U, x, inputs_of(linear), sums);
    finish_sums(linear, 1.0F, sums);
}

/* What `apply` would write to sums[column]. Each weight is scaled first, as in Python, so both overflow alike. */
SHARED float one_output(const uint8_t *linear, const float *x, size_t column) {
    float sum = 0.0F;
    for (size_t i = 0U; i < inputs_of(linear); i++) {
        sum += x[i] * (weight_at(linear, i, column) * f32_at(linear, 3U + column));
    }
    return sum + f32_at(linear, 3U + outputs_of(linear) + column);
}
