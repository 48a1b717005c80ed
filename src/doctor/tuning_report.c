/* What `anygpu tune` prints. */
#include "doctor/doctor.h"

#include "anygpu/doctor.h"

enum { TUNING_SECONDS = 120 };

static void write_report(struct text *report, const ag_device *device,
                         const struct tuning *tuning) {
    static const char *const subjects[SUBJECT_COUNT] = {"products", "convolutions", "attention",
                                                        "norms and maps"};
    text_append(report, "Tuned %s: %d candidates were timed, and %d kept.\n", device->name,
                tuning->candidates, tuning->kept);
    if (tuning->was_cut_short)
        text_append(report, "Some were left out for lack of time. Another run has their kernels "
                            "compiled, and gets further.\n");
    if (tuning->wrong)
        text_append(report, "%d gave wrong results, so run `anygpu doctor --thorough`.\n",
                    tuning->wrong);
    text_append(report, "\n%-18s%9s%9s\n", "Time, of before", "float32", "float16");
    for (int i = 0; i < SUBJECT_COUNT; i++)
        text_append(report, "%-18s%8.0f%%%8.0f%%\n", subjects[i], 100 * tuning->time_shares[i][0],
                    100 * tuning->time_shares[i][1]);
    text_append(report,
                "\nThe profile is in %s\nDelete that file to go back to the built-in one.\n",
                tuning->path);
}

ag_status ag_tune(void (*receive)(const char *report), void (*progress)(double done)) {
    if (!receive)
        return FAIL(AG_INVALID_ARGUMENT, "NULL was passed to tune as the receiver");
    ag_device *device;
    TRY(routes_default(&device));
    if (!device->is_gpu)
        return FAIL(
            AG_UNAVAILABLE,
            "only a GPU can be tuned, and the default device is the CPU; `anygpu doctor` says why");
    struct tuning tuning;
    TRY(tune(device, model_layers, TUNING_SECONDS, progress ? progress : ignore_progress, &tuning));
    struct text report = {0};
    write_report(&report, device, &tuning);
    bool is_complete = !report.failed;
    if (is_complete)
        receive(report.characters.items);
    text_free(&report);
    return is_complete ? AG_OK : FAIL_HOST_MEMORY();
}
