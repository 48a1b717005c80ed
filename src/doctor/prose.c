/* The report for people: labels down the left, and beside each a paragraph. */
#include "doctor/doctor.h"

#include "base/system.h"
#include "base/utf8.h"
#include "ir/form_text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { WIDTH = 80, LABEL_WIDTH = 17, MOST_DECIMALS = 6, PARAGRAPH_CAPACITY = 2 * MESSAGE_CAPACITY };

#define SPACES " \t\r\n"

/* Drivers and the environment may supply any bytes, and a terminal would obey some of them. */
static void write_word(struct text *report, const char *word, int length) {
    for (const char *end = word + length; word < end;) {
        int bytes = utf8_character_bytes(word);
        if (bytes == 0 || (unsigned char)*word < ' ' || *word == '\x7f')
            text_append(report, "?");
        else
            text_append(report, "%.*s", bytes, word);
        word += bytes ? bytes : 1;
    }
}

/* A word longer than a line stays whole, since it may be a path to copy. */
PRINTF_LIKE(3)
static void write_row(struct text *report, const char *label, const char *format, ...) {
    char paragraph[PARAGRAPH_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(paragraph, sizeof paragraph, format, arguments);
    va_end(arguments);

    text_append(report, "%-*s", LABEL_WIDTH - 1, label);
    int column = LABEL_WIDTH - 1;
    for (const char *word = paragraph; *(word += strspn(word, SPACES));) {
        int length = (int)strcspn(word, SPACES);
        if (column >= LABEL_WIDTH && column + 1 + length > WIDTH) {
            column = LABEL_WIDTH - 1;
            text_append(report, "\n%*s", column, "");
        }
        text_append(report, " ");
        write_word(report, word, length);
        column += 1 + length;
        word += length;
    }
    text_append(report, "\n");
}

struct phrase {
    char words[256];
};

static struct phrase list_capabilities(capability_set set) {
    struct phrase list = {""};
    for (int capability = 0; capability < CAPABILITY_COUNT; capability++) {
        size_t used = strlen(list.words);
        if (set >> capability & 1)
            snprintf(list.words + used, sizeof list.words - used, "%s%s", used ? ", " : "",
                     capability_name(capability));
    }
    return list;
}

/* Two or three digits that count, and never an exponent. */
static int decimals_for(double value) {
    return value >= 100 ? 0 : value >= 1 ? 1 : (int)fmin(ceil(-log10(value)) + 1, MOST_DECIMALS);
}

/* `cpu_rate` is 0 if there is nothing to compare with. */
static struct phrase describe_rate(double rate, const char *unit, double cpu_rate) {
    struct phrase phrase;
    bool tera = rate >= 1e12;
    double scaled = rate / (tera ? 1e12 : 1e9);
    int used = snprintf(phrase.words, sizeof phrase.words, "%.*f %c%s", decimals_for(scaled),
                        scaled, tera ? 'T' : 'G', unit);
    if (cpu_rate > 0)
        snprintf(phrase.words + used, sizeof phrase.words - (size_t)used, " (%.*fx the CPU)",
                 decimals_for(rate / cpu_rate), rate / cpu_rate);
    return phrase;
}

static void write_profile(struct text *report, const ag_device *device) {
    const struct backend *backend = stream_backend(device->stream);
    for (const struct weight *weight = backend->profile.weights;
         weight < backend->profile.weights + backend->profile.weight_count; weight++)
        if (weight->percent == SWITCHED_OFF)
            write_row(report, "  switched off", "%s", form_text(&weight->form).text);
    capability_set unused = device->claimed & ~device->failed & ~backend->capabilities;
    if (unused)
        write_row(report, "  unused", "%s, unless tuning finds that faster",
                  list_capabilities(unused).words);
    write_row(report, "  profile", "%s%s", device->is_tuned ? "tuned on this GPU" : "built in",
              tuning_may_pay(device)
                  ? ", and never timed on such a GPU, so `anygpu tune` is likely to pay"
                  : "");
}

static void write_verdict(struct text *report, const struct verdict *verdict) {
    if (verdict->wrong)
        write_row(report, "thorough",
                  "it gets %s wrong in every form; update its driver, or set ANYGPU_DEVICE to "
                  "another device",
                  verdict->wrong);
    else if (verdict->switched_off)
        write_row(report, "thorough",
                  "%d forms were compared with the CPU. What was wrong stays switched off for this "
                  "driver, by %s",
                  verdict->forms, verdict->path);
    else
        write_row(report, "thorough", "%d forms were compared with the CPU, and all are right",
                  verdict->forms);
}

static void write_device(struct text *report, const struct finding *finding,
                         const struct finding *cpu) {
    const struct backend *backend = stream_backend(finding->device->stream);
    write_row(report, finding->name, "%s, with %.1f GiB", backend->description,
              (double)backend->memory_bytes / (1 << 30));
    if (*finding->reason)
        write_row(report, finding->ok ? "  use" : "  unusable", "%s", finding->reason);
    write_row(report, "  capabilities", "%s",
              backend->capabilities ? list_capabilities(backend->capabilities).words
                                    : "the baseline alone");
    capability_set failed = finding->device->failed;
    if (finding != cpu)
        write_row(report, "  self-test", "passed%s%s",
                  failed ? ", but for these, which are switched off: " : "",
                  list_capabilities(failed).words);
    if (finding != cpu)
        write_profile(report, finding->device);
    if (finding->ok) {
        const struct rates own = finding->rates,
                           other = finding == cpu ? (struct rates){0} : cpu->rates;
        write_row(report, "  bandwidth", "%s",
                  describe_rate(own.bytes_per_second, "B/s", other.bytes_per_second).words);
        write_row(report, "  float32 matmul", "%s",
                  describe_rate(own.matmul_flops, "FLOP/s", other.matmul_flops).words);
    }
    if (*backend->notes)
        write_row(report, "  note", "%s", backend->notes);
}

void write_prose(struct text *report, const struct examination *examination) {
    const struct finding *first = examination->findings.items;
    const struct finding *cpu = first + examination->findings.count - 1; /* the last resort */
    text_append(report, "anygpu %s\n\n", ANYGPU_VERSION);
    for (const struct finding *finding = first; finding <= cpu; finding++) {
        if (finding->device)
            write_device(report, finding, cpu);
        else
            write_row(report, *finding->name ? finding->name : finding->route, "unusable: %s",
                      finding->reason);
    }

    text_append(report, "\n");
    const struct finding *chosen = examination->chosen;
    if (chosen)
        write_row(report, "default", "%s%s%s", chosen->name,
                  environment_text("ANYGPU_DEVICE") ? ", as ANYGPU_DEVICE asks" : "",
                  chosen->ok ? "" : ", but it is unusable; set ANYGPU_DEVICE to another device");
    else
        write_row(report, "default", "none: %s", examination->default_failure.message);
    if (examination->verdict)
        write_verdict(report, examination->verdict);
}
