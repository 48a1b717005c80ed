/* Examines every device of every route. */
#include "doctor/doctor.h"

#include "anygpu/doctor.h"
#include "backends/gpu/gpu.h"

#include <stdio.h>
#include <stdlib.h>

/* It is unlikely only where the built-in profile was timed on a GPU of about this size. */
bool tuning_may_pay(const ag_device *device) {
    const struct backend *backend = stream_backend(device->stream);
    int measured = backend->profile.measured_cores;
    return device->is_gpu && !backend->runs_on_host && !device->is_tuned &&
           (measured == 0 || 2 * ((const struct gpu *)backend)->limits.cores < measured);
}

void ignore_progress(double done) { (void)done; }

static void examine_device(struct finding *finding, ag_status opening) {
    const ag_device *device = finding->device;
    finding->ok = opening == AG_OK && measure_rates(device->stream, &finding->rates) == AG_OK;
    if (!finding->ok) {
        finding->rates = (struct rates){0};
        snprintf(finding->reason, sizeof finding->reason, "%s", ag_error_message());
    } else if (finding->only_when_asked) {
        snprintf(finding->reason, sizeof finding->reason,
                 "a software driver, used only when asked for with ANYGPU_DEVICE=%s", device->name);
    }
}

/* A route with no device gets one finding, which says why. */
static ag_status examine_route(struct examination *examination, const struct route *route) {
    for (int number = 0;; number++) {
        struct backend_request request = {.number = number};
        ag_device *device = NULL;
        ag_status opening = routes_try(route, &request, &device);
        bool exists = opening == AG_OK || request.found;
        if (!exists && number > 0)
            return AG_OK;

        struct finding finding = {.route = route->name, .device = device};
        if (exists)
            routes_name_device(route, number, finding.name);
        finding.only_when_asked =
            device && route->is_gpu && stream_backend(device->stream)->runs_on_host;
        examine_device(&finding, opening);
        if (!ARRAY_PUSH(&examination->findings, finding))
            return FAIL_HOST_MEMORY();
        if (!exists)
            return AG_OK;
    }
}

static ag_status find_default(struct examination *examination) {
    ag_device *device;
    silence_notices(true); /* the findings say already why each device is passed over */
    ag_status status = routes_default(&device);
    silence_notices(false);
    TRY(status);
    for (int i = 0; i < examination->findings.count; i++) {
        const struct finding *finding = &examination->findings.items[i];
        if (finding->device == device) {
            examination->chosen = finding;
            if (finding->ok && examination->verdict && examination->verdict->wrong)
                return FAIL(AG_DEVICE_FAILURE, "%s gets %s wrong in every form; update its driver",
                            device->name, examination->verdict->wrong);
            return finding->ok ? AG_OK
                               : FAIL(AG_DEVICE_FAILURE, "%s: %s", device->name, finding->reason);
        }
    }
    return FAIL(AG_DEVICE_FAILURE, "%s opened only at the second attempt", device->name);
}

static ag_status examine(struct examination *examination) {
    for (int i = 0; routes_at(i); i++)
        TRY(examine_route(examination, routes_at(i)));
    failure_capture(&examination->default_failure, find_default(examination));
    return AG_OK;
}

static ag_status deliver(const struct examination *examination, bool as_json,
                         void (*receive)(const char *)) {
    struct text report = {0};
    (as_json ? write_json : write_prose)(&report, examination);
    bool complete = !report.failed;
    if (complete)
        receive(report.characters.items);
    text_free(&report);
    return complete ? failure_raise(&examination->default_failure) : FAIL_HOST_MEMORY();
}

static ag_status report_on(const struct verdict *verdict, bool as_json,
                           void (*receive)(const char *)) {
    struct examination examination = {.verdict = verdict};
    ag_status status = examine(&examination);
    if (status == AG_OK)
        status = deliver(&examination, as_json, receive);
    free(examination.findings.items);
    return status;
}

ag_status ag_doctor(bool as_json, void (*receive)(const char *report)) {
    return receive ? report_on(NULL, as_json, receive)
                   : FAIL(AG_INVALID_ARGUMENT, "NULL was passed to doctor as the receiver");
}

ag_status ag_doctor_thorough(bool as_json, void (*receive)(const char *report),
                             void (*progress)(double done)) {
    ag_device *device;
    if (!receive || routes_default(&device) != AG_OK || !device->is_gpu)
        return ag_doctor(as_json, receive);
    struct verdict verdict;
    TRY(check_thoroughly(device, small_layers, progress ? progress : ignore_progress, &verdict));
    return report_on(&verdict, as_json, receive);
}
