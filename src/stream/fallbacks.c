#include "stream/fallbacks.h"

#include "base/array.h"
#include "base/system.h"
#include "base/trace.h"

#include <stdlib.h>
#include <string.h>

enum policy { WARN, FORBID, QUIET };

struct entry {
    char *name;
    int64_t count;
    bool warned;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(struct entry) entries;

static ag_status read_policy(enum policy *policy) {
    static const char *const names[] = {[WARN] = "warn", [FORBID] = "error", [QUIET] = "quiet"};
    const char *value = environment_text("ANYGPU_FALLBACK");
    for (*policy = WARN; *policy <= QUIET; (*policy)++)
        if (!value || strcmp(value, names[*policy]) == 0)
            return AG_OK;
    return FAIL(AG_INVALID_ARGUMENT, "ANYGPU_FALLBACK must be warn, error or quiet, not '%.40s'",
                value);
}

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }
static void watch_forks(void) { pthread_atfork(take_lock, drop_lock, drop_lock); }

ag_status fallbacks_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    enum policy policy;
    return read_policy(&policy);
}

static struct entry *entry_for(const char *name) {
    for (int i = 0; i < entries.count; i++)
        if (strcmp(entries.items[i].name, name) == 0)
            return &entries.items[i];
    char *copy = ARRAY_RESERVE(&entries, 1) ? strdup(name) : NULL;
    if (!copy)
        return NULL;
    entries.items[entries.count] = (struct entry){copy};
    return &entries.items[entries.count++];
}

ag_status fallbacks_note(const char *name, struct fallback fallback) {
    enum policy policy;
    TRY(read_policy(&policy));
    if (policy == FORBID && fallback.kind != FALLBACK_SLIGHT)
        return FAIL(AG_UNAVAILABLE,
                    "%s would run on the CPU since %s, and ANYGPU_FALLBACK=error forbids that",
                    name, fallback.reason);

    pthread_mutex_lock(&lock);
    struct entry *entry = entry_for(name);
    bool warns = entry && !entry->warned && policy == WARN && fallback.kind <= FALLBACK_OPERATOR;
    if (entry) {
        entry->count++;
        entry->warned |= warns;
    }
    pthread_mutex_unlock(&lock);
    if (tracing() && fallback.kind == FALLBACK_OPERATOR)
        trace_write(&(struct span){"fallback", name, clock_seconds(), clock_seconds()});
    if (warns)
        notice("%s runs on the CPU since %s, which is slower", name, fallback.reason);
    return entry ? AG_OK : FAIL_HOST_MEMORY();
}

const char *fallbacks_entry(int position, int64_t *count) {
    pthread_mutex_lock(&lock);
    struct entry entry = position < entries.count ? entries.items[position] : (struct entry){0};
    pthread_mutex_unlock(&lock);
    *count = entry.count;
    return entry.name;
}
