/* MNIST, or any data set in its format, served in batches. */
#ifndef EXAMPLES_MNIST_DATASET_H
#define EXAMPLES_MNIST_DATASET_H

#include <anygpu/anygpu.h>

struct dataset {
    int64_t count;
    uint8_t *pixels, *labels;
    int64_t *order;
    uint64_t random_state;

    int64_t staging_capacity;
    uint8_t *staged_images;
    int64_t *staged_labels;
};

struct batch {
    int64_t count;
    ag_tensor *images; /* [count, 1, 28, 28], bytes */
    ag_tensor *labels; /* [count] */
};

/* `part` is "train" or "t10k". Exits with a message if its files are missing or bad. */
struct dataset dataset_load(const char *folder, const char *part);
/* Shuffles the present order, by `random_state`. */
void dataset_shuffle(struct dataset *dataset);
/* Up to `count` samples from position `first` of the present order. */
struct batch dataset_batch(struct dataset *dataset, int64_t first, int64_t count,
                           ag_device *device);
void dataset_free(struct dataset *dataset);

#endif
