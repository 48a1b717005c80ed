/* The functions of anygpu/device.h. */
#include "autograd/call.h"
#include "routes/routes.h"

ag_device *ag_device_open(const char *name) {
    ag_device *device = NULL;
    if (check_handle(name, "device_open", "the name") == AG_OK)
        scope_report(routes_open(name, &device));
    return device;
}

ag_device *ag_default_device(void) {
    ag_device *device = NULL;
    if (scope_status() == AG_OK)
        scope_report(routes_default(&device));
    return device;
}

ag_status ag_set_default_device(ag_device *device) {
    TRY(check_handle(device, "set_default_device", "the device"));
    routes_set_default(device);
    return AG_OK;
}

const char *ag_device_route(const ag_device *device) { return device ? device->route : ""; }

const char *ag_device_name(const ag_device *device) { return device ? device->name : ""; }

const char *ag_device_description(const ag_device *device) {
    return device ? stream_backend(device->stream)->description : "";
}

ag_status ag_wait(ag_device *device) {
    TRY(check_handle(device, "wait", "the device"));
    return scope_report(stream_wait(device->stream));
}

void ag_set_interrupt_check(bool (*should_stop)(void)) { stream_set_interrupt_check(should_stop); }

ag_status ag_empty_cache(ag_device *device) {
    TRY(check_handle(device, "empty_cache", "the device"));
    return scope_report(stream_empty_cache(device->stream));
}

void ag_seed(uint64_t seed) { routes_seed(seed); }

int64_t ag_device_statistic(ag_device *device, ag_statistic statistic) {
    if (check_handle(device, "device_statistic", "the device") != AG_OK)
        return -1;
    int64_t count = stream_statistic(device->stream, statistic);
    if (count < 0)
        scope_report(FAIL(AG_INVALID_ARGUMENT, "device_statistic: %d is not one", (int)statistic));
    return count;
}
