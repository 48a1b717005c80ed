/* From source to a pipeline: compile options, libraries, functions and pipeline states. */
#ifndef METAL_DOUBLE_PIPELINES_H
#define METAL_DOUBLE_PIPELINES_H

#include "device.h"
#include "foundation.h"
#include "launch.h"

struct code {
    char *source, name[64];
    unsigned language;
    void *handle;
    void (*run)(struct launch *);
};

struct pipeline {
    struct object object;
    struct device *device;
    struct code code;
    struct reflection reflection;
    bool synchronizes, optimized, is_miscompiled;
    double seconds_run;
};

struct library *new_library(struct device *device, SEL selector, void *source, void *options,
                            struct error **error);
struct pipeline *new_pipeline(struct device *device, SEL selector, void *function,
                              struct error **error);

void run_pipeline(struct pipeline *pipeline, struct launch *launch);

#endif
