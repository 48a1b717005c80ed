/* The report for programs. Its numbers are whole, so no locale can put a comma in one. */
#include "doctor/doctor.h"

#include "ir/form_text.h"

#include <inttypes.h>

static void begin_field(struct text *report, const char *key) {
    text_append(report, ",\n      \"%s\": ", key);
}

static void write_text_field(struct text *report, const char *key, const char *value) {
    begin_field(report, key);
    text_append_json(report, value);
}

/* Zero stands for a number that is not known. */
static void write_number_field(struct text *report, const char *key, int64_t value) {
    begin_field(report, key);
    if (value)
        text_append(report, "%" PRId64, value);
    else
        text_append(report, "null");
}

static void write_flag_field(struct text *report, const char *key, bool value) {
    begin_field(report, key);
    text_append(report, "%s", value ? "true" : "false");
}

static void write_capabilities_field(struct text *report, const char *key, capability_set set) {
    begin_field(report, key);
    text_append(report, "[");
    const char *separator = "";
    for (int capability = 0; capability < CAPABILITY_COUNT; capability++) {
        if (set >> capability & 1) {
            text_append(report, "%s", separator);
            text_append_json(report, capability_name(capability));
            separator = ", ";
        }
    }
    text_append(report, "]");
}

static void write_forms_field(struct text *report, const char *key, const struct backend *backend) {
    begin_field(report, key);
    text_append(report, "[");
    for (int i = 0, written = 0; backend && i < backend->profile.weight_count; i++)
        if (backend->profile.weights[i].percent == SWITCHED_OFF)
            text_append(report, "%s\"%s\"", written++ ? ", " : "",
                        form_text(&backend->profile.weights[i].form).text);
    text_append(report, "]");
}

static void write_finding(struct text *report, const struct finding *finding) {
    const ag_device *device = finding->device;
    const struct backend *backend = device ? stream_backend(device->stream) : NULL;
    text_append(report, "    {\n      \"route\": \"%s\"", finding->route);
    write_flag_field(report, "ok", finding->ok);
    write_text_field(report, "reason", finding->reason);
    write_text_field(report, "device", *finding->name ? finding->name : NULL);
    write_text_field(report, "description", backend ? backend->description : NULL);
    write_flag_field(report, "only_when_asked", finding->only_when_asked);
    write_number_field(report, "memory_bytes", backend ? backend->memory_bytes : 0);
    write_capabilities_field(report, "capabilities", backend ? backend->capabilities : 0);
    write_capabilities_field(report, "switched_off", device ? device->failed : 0);
    write_forms_field(report, "forms_switched_off", backend);
    write_flag_field(report, "tuned", device && device->is_tuned);
    write_flag_field(report, "tuning_may_pay", device && tuning_may_pay(device));
    write_text_field(report, "notes", backend ? backend->notes : "");
    write_number_field(report, "copy_bytes_per_second", (int64_t)finding->rates.bytes_per_second);
    write_number_field(report, "matmul_flops", (int64_t)finding->rates.matmul_flops);
    text_append(report, "\n    }");
}

void write_json(struct text *report, const struct examination *examination) {
    const struct finding *chosen = examination->chosen;
    text_append(report, "{\n  \"version\": \"%s\",\n  \"default\": ", ANYGPU_VERSION);
    text_append_json(report, chosen ? chosen->route : NULL);
    text_append(report, ",\n  \"default_device\": ");
    text_append_json(report, chosen ? chosen->name : NULL);
    text_append(report, ",\n  \"error\": ");
    text_append_json(report, examination->default_failure.status == AG_OK
                                 ? NULL
                                 : examination->default_failure.message);
    text_append(report, ",\n  \"forms_checked\": %d",
                examination->verdict ? examination->verdict->forms : 0);
    text_append(report, ",\n  \"routes\": [");
    for (int i = 0; i < examination->findings.count; i++) {
        text_append(report, "%s\n", i ? "," : "");
        write_finding(report, &examination->findings.items[i]);
    }
    text_append(report, "\n  ]\n}\n");
}
