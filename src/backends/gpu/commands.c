#include "backends/gpu/parts.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

ag_status commands_create(struct gpu *gpu) {
    return gpu->staging ? AG_OK
                        : gpu->functions->allocate(gpu, STAGING_BYTES, &gpu->staged, &gpu->staging);
}

void commands_destroy(struct gpu *gpu) {
    for (int i = 0; i < SUBMISSION_COUNT; i++)
        free(gpu->submissions[i].downloads.items);
    if (gpu->staging)
        gpu->functions->free(gpu, gpu->staging);
}

ag_status break_on_failure(struct gpu *gpu, ag_status status) {
    struct backend *backend = &gpu->backend;
    if (status == AG_OK)
        return AG_OK;
    if (!backend->lost) {
        set_error_message("%.100s was lost, with the tensors on it, so the program must be "
                          "restarted: %s",
                          backend->description, ag_error_message());
        failure_capture(&backend->loss, AG_DEVICE_FAILURE);
        backend->lost = true;
    }
    return backend_check(backend);
}

static ag_status retire(struct gpu *gpu, int number) {
    struct submission *submission = &gpu->submissions[number];
    if (!submission->in_flight)
        return AG_OK;
    submission->in_flight = false;
    struct interval *timing = gpu->backend.lost ? NULL : submission->timing;
    TRY(break_on_failure(gpu, gpu->functions->await(gpu, number, timing)));
    TRY(backend_check(&gpu->backend)); /* or the readers have left */
    for (int i = 0; i < submission->downloads.count; i++) {
        const struct download *download = &submission->downloads.items[i];
        memcpy(download->target, download->staged, download->bytes);
    }
    submission->downloads.count = 0;
    return AG_OK;
}

ag_status gpu_submit(struct backend *backend, struct interval *timing) {
    struct gpu *gpu = (struct gpu *)backend;
    struct submission *submission = &gpu->submissions[gpu->current];
    TRY(backend_check(&gpu->backend));
    TRY(multi_tensor_close(gpu));
    gpu->unsubmitted_seconds = 0;
    if (!submission->recording)
        return AG_OK;
    submission->recording = false;
    submission->staging_used = submission->parameters_used = 0;
    TRY(break_on_failure(gpu, gpu->functions->commit(gpu)));
    submission->in_flight = true;
    submission->timing = timing;
    gpu->current = (gpu->current + 1) % SUBMISSION_COUNT;
    return AG_OK;
}

/* Any failure here breaks the device. What is in flight is still waited for, as it may be running.
 */
ag_status gpu_wait(struct backend *backend) {
    struct gpu *gpu = (struct gpu *)backend;
    (void)!gpu_submit(backend, NULL);
    for (int age = 0; age < SUBMISSION_COUNT; age++)
        (void)!retire(gpu, (gpu->current + age) % SUBMISSION_COUNT);
    return backend_check(backend);
}

/* A barrier is recorded only before the next command, so that barriers in a row are one. */
void gpu_barrier(struct backend *backend) { ((struct gpu *)backend)->barrier_due = true; }

static ag_status start_command(struct gpu *gpu, int64_t staging_bytes, int64_t parameter_bytes,
                               struct submission **ready) {
    struct submission *submission = &gpu->submissions[gpu->current];
    TRY(multi_tensor_close(gpu));
    if (submission->staging_used + staging_bytes > STAGING_SHARE ||
        submission->parameters_used + parameter_bytes > PARAMETER_SHARE)
        TRY(gpu_submit(&gpu->backend, NULL));
    TRY(backend_check(&gpu->backend));
    *ready = submission = &gpu->submissions[gpu->current];
    if (!submission->recording) {
        TRY(retire(gpu, gpu->current));
        TRY(break_on_failure(gpu, gpu->functions->begin(gpu)));
        submission->recording = true;
    }
    if (gpu->barrier_due)
        gpu->functions->barrier(gpu);
    gpu->barrier_due = false;
    return AG_OK;
}

ag_status commands_start_kernel(struct gpu *gpu, size_t parameter_bytes, int64_t *place) {
    int64_t bytes = round_up(larger((int64_t)parameter_bytes, 1), MEMORY_ALIGNMENT);
    struct submission *submission;
    TRY(start_command(gpu, 0, bytes, &submission));
    *place = (int64_t)gpu->current * PARAMETER_SHARE + submission->parameters_used;
    submission->parameters_used += bytes;
    return AG_OK;
}

/* Copies through staging, a share at a time. Exactly one of `source` and `target` is given. */
static ag_status transfer(struct gpu *gpu, struct binding device, const char *source, char *target,
                          int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += STAGING_SHARE) {
        int64_t part = smaller(bytes - done, STAGING_SHARE);
        struct submission *submission;
        TRY(start_command(gpu, part, 0, &submission));
        struct binding stored = {device.memory, device.offset + done};
        struct binding staged = {gpu->staging,
                                 (int64_t)gpu->current * STAGING_SHARE + submission->staging_used};
        submission->staging_used += round_up(part, MEMORY_ALIGNMENT);
        if (source) {
            memcpy(gpu->staged + staged.offset, source + done, (size_t)part);
            TRY(break_on_failure(gpu, gpu->functions->copy(gpu, stored, staged, part)));
        } else {
            struct download download = {target + done, gpu->staged + staged.offset, (size_t)part};
            if (!ARRAY_PUSH(&submission->downloads, download))
                return FAIL_HOST_MEMORY();
            TRY(break_on_failure(gpu, gpu->functions->copy(gpu, staged, stored, part)));
        }
    }
    return AG_OK;
}

ag_status gpu_upload(struct backend *backend, struct binding target, const void *source,
                     int64_t bytes) {
    return transfer((struct gpu *)backend, target, source, NULL, bytes);
}

ag_status gpu_download(struct backend *backend, void *target, struct binding source,
                       int64_t bytes) {
    if (!source.memory->mapped)
        return transfer((struct gpu *)backend, source, NULL, target, bytes);
    TRY(gpu_wait(backend)); /* which the reader was about to do */
    memcpy(target, source.memory->mapped + source.offset, (size_t)bytes);
    return AG_OK;
}

ag_status gpu_copy(struct backend *backend, struct binding target, struct binding source,
                   int64_t bytes) {
    const int64_t speed = backend->profile.assumed_bus_speed, largest_part = speed / 4;
    struct gpu *gpu = (struct gpu *)backend;
    for (int64_t done = 0; done < bytes; done += largest_part) {
        int64_t part = smaller(bytes - done, largest_part);
        struct submission *submission;
        TRY(make_time_for(gpu, (double)part / (double)speed));
        TRY(start_command(gpu, 0, 0, &submission));
        TRY(break_on_failure(gpu, gpu->functions->copy(gpu, target, source, part)));
        target.offset += part;
        source.offset += part;
    }
    return AG_OK;
}
