/* What the files of this folder ask of each other. */
#ifndef ANYGPU_BACKENDS_GPU_PARTS_H
#define ANYGPU_BACKENDS_GPU_PARTS_H

#include "backends/gpu/gpu.h"
#include "kernels/form.h"

/* commands.c: the ring of submissions. */
ag_status commands_create(struct gpu *gpu);
void commands_destroy(struct gpu *gpu);
/* Marks the device as lost if `status` is a failure, which may have lost earlier commands too.
 * Returns `status`. */
ag_status break_on_failure(struct gpu *gpu, ag_status status);
/* Readies the current submission for a kernel, and gives the place of its parameters. */
ag_status commands_start_kernel(struct gpu *gpu, size_t parameter_bytes, int64_t *place);
ag_status gpu_upload(struct backend *, struct binding target, const void *source, int64_t bytes);
ag_status gpu_download(struct backend *, void *target, struct binding source, int64_t bytes);
ag_status gpu_copy(struct backend *, struct binding target, struct binding source, int64_t bytes);
void gpu_barrier(struct backend *backend);
ag_status gpu_submit(struct backend *backend, struct interval *timing);
ag_status gpu_wait(struct backend *backend);

/* pacing.c: keeps submissions short. */
struct paced_launch {
    struct pace *pace;
    double work;
    int64_t workgroups; /* 1, if it cannot be split */
    ag_status (*launch_part)(struct gpu *, void *context, int64_t first, int64_t count);
    void *context;
};
/* A part is the whole, or at most MAX_GRID_SIDE workgroups, or a multiple of that. */
enum { MAX_GRID_SIDE = 65535 };
ag_status launch_at_pace(struct gpu *gpu, const struct paced_launch *launch);
/* Submits the commands so far, if so many seconds more would make them too long. */
ag_status make_time_for(struct gpu *gpu, double seconds);
/* A group's work, roughly, in floating-point operations. */
double work_of(const struct profile *profile, const struct group *group);

/* multi_tensor.c: many small launches of one kernel as a single one. */
ag_status multi_tensor_add(struct gpu *gpu, const struct dispatch *member);
/* Records the launches that have been held back, if any. */
ag_status multi_tensor_close(struct gpu *gpu);

/* kernels.c: the cache of compiled kernels. */
struct kernel {
    struct table_entry entry; /* its key is the used part of a form */
    void *program;
    struct failure *refusal; /* why it has no program, once that has been tried */
    int users;
    struct pace paces[PLACE_COUNT]; /* by where its furthest operand is */
};

/* Adds a user to the form's kernel, which may not be compiled yet. NULL if memory ran out. */
struct kernel *kernel_acquire(struct gpu *gpu, const struct form *form);
/* Compiles every kernel that has not been tried, in parallel. */
ag_status kernels_compile(struct gpu *gpu);
/* Drops the oldest kernels that have no user. The device is idle. */
void kernels_evict(struct gpu *gpu, int remaining);

/* launchers.c: how each group will run. */
static inline const struct gpu_library *library_for(const struct gpu *gpu,
                                                    const struct operation *operation) {
    return gpu->libraries[kind_of(operation->primitive)];
}
ag_status gpu_prepare(struct backend *backend, struct preparation *const *preparations, int count);
void gpu_discard(struct backend *backend, void *launcher);
ag_status gpu_launch(struct backend *backend, void *launcher, const struct binding *operands,
                     const union scalar *scalars);

/* host.c: runs a group on the CPU back end, copying its operands there and back. */
ag_status run_on_host(struct gpu *gpu, const struct group *group, const struct binding *operands,
                      const union scalar *scalars);

#endif
