/* Surrounds the program of docs/c.md with a model and three frames. With an argument, the model is another one. */
#include <stdio.h>

#include "plausi.h"

static float sign = 1, logits[7], hidden[70];

static bool run_model(const float *image, plausi_input *tensors) {
    for (int i = 0; i < 70; i++) {
        logits[i % 7] = sign * (float)(i % 7);
        hidden[i] = 1;
    }
    tensors[0] = (plausi_input){logits, 7, PLAUSI_FLOAT32};
    tensors[1] = (plausi_input){hidden, 70, PLAUSI_FLOAT32};
    return image[0] > 0;
}

/* MANUAL */

int main(int count, char **arguments) {
    static float image[3 * 8 * 8];
    plausi_track track = {0};
    sign = count > 1 && arguments[1] != NULL ? -1 : 1;
    if (!start(image, sizeof image / sizeof(float))) {
        return 1;
    }
    for (int frame = 1; frame <= 3; frame++) {
        printf("%d%c", (int)trusted_class(&track), frame < 3 ? ' ' : '\n');
    }
    return 0;
}
