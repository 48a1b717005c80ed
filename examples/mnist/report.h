/* What a training run prints: a progress bar on a terminal, plain lines elsewhere, and JSON. */
#ifndef EXAMPLES_MNIST_REPORT_H
#define EXAMPLES_MNIST_REPORT_H

#include "options.h"

#include <anygpu/anygpu.h>

struct report {
    ag_device *device;
    const struct options *options;
    int64_t images, steps; /* in an epoch */
    bool on_terminal;

    int epoch, first_epoch;
    double started, last_drawn, seconds; /* of this epoch */
    double loss_sum;
    int64_t loss_count, kernels_before;

    /* The first epoch compiles kernels, so these leave it out unless it is the only one. */
    double timed_seconds;
    int64_t timed_steps, timed_kernels;
    int64_t first_compiles, first_allocations;
    double accuracy;
};

struct report report_begin(ag_device *device, const struct options *options, int64_t images,
                           int64_t batch, int epochs_done);
void report_begin_epoch(struct report *report);
void report_progress(struct report *report, int64_t images_done, double loss);
/* The device has finished the epoch's steps. */
void report_end_training(struct report *report);
void report_end_epoch(struct report *report, double accuracy);
void report_end(const struct report *report);

#endif
