#include "report.h"

#include "support/files.h"
#include "support/progress.h"

#include <inttypes.h>
#include <unistd.h>

static const double seconds_between_bars = 0.05, seconds_between_lines = 5;

struct report report_begin(ag_device *device, const struct options *options, int64_t images,
                           int64_t batch, int epochs_done) {
    printf("Training on %s (%s), with %" PRId64 " images\n", ag_device_name(device),
           ag_device_description(device), images);
    fflush(stdout);
    return (struct report){.device = device,
                           .options = options,
                           .images = images,
                           .epoch = epochs_done,
                           .first_epoch = epochs_done + 1,
                           .steps = (images + batch - 1) / batch,
                           .on_terminal = isatty(STDOUT_FILENO)};
}

void report_begin_epoch(struct report *report) {
    report->epoch++;
    report->loss_sum = 0;
    report->loss_count = 0;
    report->kernels_before = ag_device_statistic(report->device, AG_KERNELS);
    report->started = report->last_drawn = seconds_now();
}

/* The loss is the mean of those that were read in this epoch. */
static void print_line(const struct report *report, int64_t images_done, double seconds, bool bar) {
    printf("%sepoch %2d/%" PRIu64 "  ", report->on_terminal ? NEW_BAR : "", report->epoch,
           report->options->epochs);
    if (bar)
        print_bar(images_done, report->images);
    if (images_done < report->images)
        printf("%3" PRId64 "%%  ", 100 * images_done / report->images);
    printf("loss %.4f  %6.0f images/s", report->loss_sum / (double)report->loss_count,
           (double)images_done / seconds);
}

void report_progress(struct report *report, int64_t images_done, double loss) {
    report->loss_sum += loss;
    report->loss_count++;
    double time = seconds_now();
    if (images_done == report->images ||
        time - report->last_drawn <
            (report->on_terminal ? seconds_between_bars : seconds_between_lines))
        return;
    report->last_drawn = time;
    print_line(report, images_done, time - report->started, report->on_terminal);
    if (!report->on_terminal)
        putchar('\n');
    fflush(stdout);
}

void report_end_training(struct report *report) {
    report->seconds = seconds_now() - report->started;
    if (report->epoch == report->first_epoch && report->epoch < (int)report->options->epochs)
        return;
    report->timed_seconds += report->seconds;
    report->timed_steps += report->steps;
    report->timed_kernels +=
        ag_device_statistic(report->device, AG_KERNELS) - report->kernels_before;
}

void report_end_epoch(struct report *report, double accuracy) {
    report->accuracy = accuracy;
    if (report->epoch == report->first_epoch) {
        report->first_compiles = ag_device_statistic(report->device, AG_COMPILES);
        report->first_allocations = ag_device_statistic(report->device, AG_DRIVER_ALLOCATIONS);
    }
    print_line(report, report->images, report->seconds, false);
    printf("  accuracy %.2f%%\n", accuracy);
    fflush(stdout);
}

static void write_json(const struct report *report, double step_ms, double kernels_per_step) {
    FILE *file = create_file(report->options->json);
    fprintf(file,
            "{\n  \"route\": \"%s\",\n  \"accuracy\": %.2f,\n  \"step_ms\": %.4f,\n"
            "  \"kernels_per_step\": %.2f,\n  \"compiles_after_first_epoch\": %" PRId64 ",\n"
            "  \"driver_allocations_after_first_epoch\": %" PRId64 "\n}\n",
            ag_device_route(report->device), report->accuracy, step_ms, kernels_per_step,
            ag_device_statistic(report->device, AG_COMPILES) - report->first_compiles,
            ag_device_statistic(report->device, AG_DRIVER_ALLOCATIONS) - report->first_allocations);
    finish_file(file, report->options->json);
}

void report_end(const struct report *report) {
    double step_ms = 1e3 * report->timed_seconds / (double)report->timed_steps;
    double kernels_per_step = (double)report->timed_kernels / (double)report->timed_steps;
    printf("%.3f ms and %.0f kernels a step\nTest accuracy: %.2f%%\n", step_ms, kernels_per_step,
           report->accuracy);
    if (report->options->json)
        write_json(report, step_ms, kernels_per_step);
}
