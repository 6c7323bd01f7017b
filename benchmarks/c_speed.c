/* The timing loop of c_speed.py. */
#define _POSIX_C_SOURCE 199309L
#include <string.h>
#include <time.h>

#include "plausi.h"

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

typedef double (*numba_kernel)(int64_t plan);

/* Copies each recorded frame into the inputs, as a model would leave it, and times numba's kernel if given, else C. */
void time_frames(numba_kernel kernel, int64_t plan, plausi_monitor *monitor, const plausi_input *inputs,
                 const char *recorded, int frames, int64_t *nanoseconds) {
    for (int frame = 0; frame < frames; frame++) {
        for (size_t t = 0; t < monitor->tensor_count; t++) {
            const size_t size = inputs[t].count * (inputs[t].type == PLAUSI_FLOAT32 ? 4 : 1);
            memcpy((void *)inputs[t].values, recorded, size);
            recorded += size;
        }
        const int64_t start = now();
        if (kernel) {
            kernel(plan);
        } else {
            plausi_check(monitor, inputs, monitor->tensor_count);
        }
        nanoseconds[frame] = now() - start;
    }
}
