#include "stream/timeline.h"

#include "base/system.h"
#include "base/text.h"
#include "base/trace.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct timed_step {
    struct timed_step *newer;
    const char *category;
    struct text name, arguments;
    struct interval on_host, on_device; /* the second stays empty where no device times it */
};

/* A step's name lists its operators, each once. */
static void write_name(struct text *name, const struct queue *queue, const struct step *step) {
    for (int i = 0; i < step->record_count; i++) {
        const char *own = queue->names.items[step->records[i]];
        bool repeated = false;
        for (int earlier = 0; earlier < i; earlier++)
            repeated |= strcmp(queue->names.items[step->records[earlier]], own) == 0;
        if (!repeated)
            text_append(name, "%s%s", i ? "+" : "", own);
    }
}

static void write_arguments(struct text *text, const struct group *group) {
    struct summation sizes = group_summation(group);
    text_append(text,
                "\"batches\":%" PRId64 ",\"rows\":%" PRId64 ",\"columns\":%" PRId64
                ",\"depth\":%" PRId64 ",\"bytes\":%" PRId64 ",\"flops\":%" PRId64,
                sizes.batches, sizes.rows, sizes.columns, sizes.depth, group_bytes_moved(group),
                2 * sizes.batches * sizes.rows * sizes.columns * sizes.depth);
}

struct interval *timeline_add(struct timeline *timeline, const struct queue *queue,
                              const struct step *step, double launched) {
    struct timed_step *timed = calloc(1, sizeof *timed);
    if (!timed)
        return NULL;
    bool falls_back = step->preparation.fallback.reason;
    timed->on_host = (struct interval){launched, clock_seconds()};
    timed->category = falls_back                                     ? "fallback"
                      : is_transfer(step->group.operation.primitive) ? "copy"
                                                                     : "kernel";
    write_name(&timed->name, queue, step);
    write_arguments(&timed->arguments, &step->group);
    *(timeline->newest ? &timeline->newest->newer : &timeline->oldest) = timed;
    timeline->newest = timed;
    timeline->count++;
    return falls_back ? NULL : &timed->on_device;
}

void timeline_write(struct timeline *timeline) {
    /* The device's clock is set by the least shift that starts no step before its launch. */
    double shift = -INFINITY;
    for (const struct timed_step *timed = timeline->oldest; timed; timed = timed->newer)
        if (timed->on_device.end > 0)
            shift = fmax(shift, timed->on_host.start - timed->on_device.start);

    /* A step that the host timed may have waited for the one before. */
    for (double free_from = -INFINITY; timeline->oldest;) {
        struct timed_step *timed = timeline->oldest;
        timeline->oldest = timed->newer;
        struct interval when = timed->on_host;
        if (timed->on_device.end > 0)
            when = (struct interval){timed->on_device.start + shift, timed->on_device.end + shift};
        else
            when.start = fmin(fmax(when.start, free_from), when.end);
        free_from = when.end;
        if (!timed->name.failed && !timed->arguments.failed)
            trace_write(&(struct span){timed->category, timed->name.characters.items, when.start,
                                       when.end, timeline->device,
                                       timed->arguments.characters.items});
        text_free(&timed->name);
        text_free(&timed->arguments);
        free(timed);
    }
    *timeline = (struct timeline){timeline->device};
    trace_flush();
}
