/* A file is a heading that says what it is for, lines that each change the profile, and a checksum:
 *
 *   family amd-rdna
 *   set reduction_quads 2
 *   weigh 70 matmul float32 blocks 128x128x8/256/2x2/0
 *   without float16 tiles
 *
 * Tuning is for one build of the profiles. Faults outlast a new release, so everything goes by
 * name, and a name that is no longer known is passed over. */
#include "routes/stored_profile.h"

#include "base/arithmetic.h"
#include "base/hash.h"
#include "base/system.h"
#include "base/text.h"
#include "ir/form_text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECKSUM "checksum %016" PRIx64 "\n"
enum { CHECKSUM_BYTES = sizeof "checksum 0123456789abcdef" };

static const struct kind {
    const char *extension, *command;
} tuning = {"tuning", "anygpu tune"}, faults = {"faults", "anygpu doctor --thorough"};

/* Only integers are stored. Any other setting has no name here. */
static const struct {
    const char *name;
    size_t offset;
} settings[] = {
#define SETTING(type, name, value)                                                                 \
    {_Generic((type)0, int : #name, default : ""), offsetof(struct profile, name)},
#define PAIR(...)
#define TILES(...)
#include "profiles/settings.def"
};

static bool find_family(const char *name, enum family *family) {
    for (*family = 0; *family < FAMILY_COUNT; ++*family)
        if (family_name(*family) && strcmp(family_name(*family), name) == 0)
            return true;
    return false;
}

ag_status starting_family(const ag_device *device, enum family *family) {
    const char *name = environment_text("ANYGPU_FAMILY");
    *family = stream_backend(device->stream)->family;
    if (!name || find_family(name, family))
        return AG_OK;
    set_error_message("ANYGPU_FAMILY must be one of");
    for (enum family other = 0; other < FAMILY_COUNT; other++)
        if (family_name(other))
            set_error_message("%s %s,", ag_error_message(), family_name(other));
    return FAIL(AG_INVALID_ARGUMENT, "%s not '%.40s'", ag_error_message(), name);
}

static bool find_path(const ag_device *device, const struct kind *kind, char path[PATH_CAPACITY]) {
    static const struct user_folder folder[] = {
        {"ANYGPU_PROFILES", ""}, {"XDG_CONFIG_HOME", "/anygpu"}, {"HOME", "/.config/anygpu"}};
    const char *gpu = stream_backend(device->stream)->description;
    char name[64];
    snprintf(name, sizeof name, "%s-%08" PRIx32 ".%s", device->route,
             (uint32_t)hash_bytes(gpu, strlen(gpu)), kind->extension);
    return user_file_path(folder, name, path);
}

static void write_heading(struct text *text, const ag_device *device, const struct kind *kind) {
    const struct backend *backend = stream_backend(device->stream);
    text_append(text, "# Written by `%s`. It is ignored if it is edited.\ngpu ", kind->command);
    text_append_json(text, backend->description);
    text_append(text, "\ndriver ");
    text_append_json(text, backend->driver);
    uint64_t profiles = 0;
    for (enum family family = 0; family < FAMILY_COUNT && kind == &tuning; family++)
        profiles = 3 * profiles + hash_bytes(profile_of(family), sizeof(struct profile));
    if (kind == &tuning)
        text_append(text, "\nanygpu %s %016" PRIx64, ANYGPU_VERSION, profiles);
    text_append(text, "\n");
}

/* ---- Loading */

static const char *after(const char *word, const char *line) {
    size_t length = strlen(word);
    return length && strncmp(line, word, length) == 0 && line[length] == ' ' ? line + length + 1
                                                                             : NULL;
}

static void apply_line(const char *line, struct profile *profile, capability_set *faulty) {
    const char *rest;
    enum family family;
    if ((rest = after("family", line)) && find_family(rest, &family))
        profile_adopt(profile, family);
    for (int i = 0; (rest = after("set", line)) && i < LENGTH(settings); i++)
        if ((rest = after(settings[i].name, rest)))
            *(int *)((char *)profile + settings[i].offset) = (int)strtol(rest, NULL, 10);
    for (int i = 0; (rest = after("without", line)) && i < CAPABILITY_COUNT; i++)
        *faulty |= (capability_set)((strcmp(rest, capability_name(i)) == 0) << i);
    if ((rest = after("weigh", line))) {
        char *name;
        int percent = (int)strtol(rest, &name, 10);
        struct form_name form;
        if (form_from_text(name, &form))
            profile_weigh(profile, &form, percent);
    }
}

static bool is_whole(const char *content, size_t bytes) {
    char checksum[CHECKSUM_BYTES + 1];
    if (!content || bytes < CHECKSUM_BYTES)
        return false;
    snprintf(checksum, sizeof checksum, CHECKSUM, hash_bytes(content, bytes - CHECKSUM_BYTES));
    return strcmp(content + bytes - CHECKSUM_BYTES, checksum) == 0;
}

static bool load(const ag_device *device, const struct kind *kind, struct profile *profile,
                 capability_set *faulty) {
    char path[PATH_CAPACITY];
    if (!find_path(device, kind, path) || access(path, F_OK) != 0)
        return false;
    struct text heading = {0};
    write_heading(&heading, device, kind);
    size_t bytes = 0;
    char *content = user_file_read(path, &bytes), *rest;
    const char *flaw =
        !content || heading.failed  ? "cannot be read, or another user could have written it"
        : !is_whole(content, bytes) ? "is damaged"
        : strncmp(content, heading.characters.items, strlen(heading.characters.items)) != 0
            ? "is for another driver or another version of anygpu"
            : NULL;
    if (flaw)
        notice("ignoring %s, which %s; run `%s` again, or delete it", path, flaw, kind->command);
    else
        for (char *line = strtok_r(content, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
            apply_line(line, profile, faulty);
    free(content);
    text_free(&heading);
    return !flaw;
}

bool load_tuning(const ag_device *device, struct profile *profile) {
    return load(device, &tuning, profile, &(capability_set){0});
}

capability_set load_faults(const ag_device *device, struct profile *profile) {
    capability_set faulty = 0;
    load(device, &faults, profile, &faulty);
    return faulty & device->claimed;
}

/* ---- Storing */

static void write_weights(struct text *text, const struct profile *profile, bool switched_off) {
    for (const struct weight *weight = profile->weights;
         weight < profile->weights + profile->weight_count; weight++)
        if ((weight->percent == SWITCHED_OFF) == switched_off && weight->percent != UNWEIGHTED)
            text_append(text, "weigh %d %s\n", weight->percent, form_text(&weight->form).text);
}

/* Frees `lines`. Without any, there is to be no file. */
static ag_status store(const ag_device *device, const struct kind *kind, struct text *lines,
                       char path[PATH_CAPACITY]) {
    struct text text = {0};
    bool is_empty = !lines->characters.items;
    write_heading(&text, device, kind);
    text_append(&text, "%s", is_empty ? "" : lines->characters.items);
    if (!text.failed)
        text_append(&text, CHECKSUM,
                    hash_bytes(text.characters.items, strlen(text.characters.items)));
    bool has_path = find_path(device, kind, path);
    int error = 0;
    if (text.failed || lines->failed)
        error = ENOMEM;
    else if (has_path && is_empty)
        error = access(path, F_OK) != 0 || unlink(path) == 0 ? 0 : errno;
    else if (has_path)
        error = user_file_write(path, text.characters.items, strlen(text.characters.items), true);
    text_free(&text);
    text_free(lines);
    if (!has_path && !is_empty)
        return FAIL(AG_BAD_FILE, "there is no folder for the %s; set ANYGPU_PROFILES to one",
                    kind->extension);
    return error ? FAIL(AG_BAD_FILE, "cannot write %.300s: %s", path, strerror(error)) : AG_OK;
}

ag_status store_tuning(const ag_device *device, enum family family, const struct profile *profile,
                       char path[PATH_CAPACITY]) {
    struct profile plain = *profile_of(stream_backend(device->stream)->family);
    profile_adopt(&plain, family);
    struct text lines = {0};
    text_append(&lines, "family %s\n", family_name(family));
    for (int i = 0; i < LENGTH(settings); i++) {
        const int *own = (const int *)((const char *)profile + settings[i].offset);
        if (*settings[i].name &&
            memcmp(own, (const char *)&plain + settings[i].offset, sizeof *own) != 0)
            text_append(&lines, "set %s %d\n", settings[i].name, *own);
    }
    write_weights(&lines, profile, false);
    return store(device, &tuning, &lines, path);
}

ag_status store_faults(const ag_device *device, const struct profile *profile,
                       capability_set faulty, char path[PATH_CAPACITY]) {
    struct text lines = {0};
    write_weights(&lines, profile, true);
    for (int capability = 0; capability < CAPABILITY_COUNT; capability++)
        if (faulty >> capability & 1)
            text_append(&lines, "without %s\n", capability_name(capability));
    return store(device, &faults, &lines, path);
}
