/* The functions of anygpu/recording.h. */
#include "stream/recording/recording.h"
#include "autograd/call.h"
#include "routes/routes.h"

static ag_status report_as(const char *name, ag_status status) {
    return scope_report(status == AG_OK ? status
                                        : FAIL(status, "%s: %s", name, ag_error_message()));
}

ag_status ag_capture_begin(ag_device *device) {
    TRY(check_handle(device, "capture_begin", "the device"));
    return report_as("capture_begin", capture_begin(device->stream));
}

ag_recording *ag_capture_end(ag_device *device) {
    struct recording *recording = NULL;
    bool is_wanted = check_handle(device, "capture_end", "the device") == AG_OK;
    if (is_wanted)
        report_as("capture_end", capture_end(device->stream, NULL, &recording));
    else if (device && is_capturing(device->stream) &&
             capture_end(device->stream, NULL, &recording) == AG_OK)
        recording_free(recording);
    return is_wanted ? (ag_recording *)recording : NULL;
}

ag_status ag_replay(ag_recording *recording) {
    TRY(check_handle(recording, "replay", "the recording"));
    return report_as("replay", recording_replay((struct recording *)recording, NULL));
}

void ag_recording_free(ag_recording *recording) { recording_free((struct recording *)recording); }
