/* The views through which records name their operands. */
#ifndef ANYGPU_STREAM_VIEW_H
#define ANYGPU_STREAM_VIEW_H

#include "base/error.h"
#include "ir/layout.h"
#include "ir/scalar.h"

struct storage;
struct stream;

enum view_kind {
    VIEW_MEMORY,
    VIEW_RAMP,   /* no storage: each element is the offset at which it would lie */
    VIEW_NUMBER, /* no storage and no dimensions: passed to the kernel at launch */
};

struct view {
    enum view_kind kind;
    ag_dtype dtype;
    struct storage *storage;
    union {
        double real;     /* a number whose dtype is a float */
        int64_t integer; /* any other number */
        void *host;
    } number;
    struct layout layout;
};

static inline void view_copy(struct view *copy, const struct view *view) {
    copy->kind = view->kind;
    copy->dtype = view->dtype;
    copy->storage = view->storage;
    copy->number = view->number;
    layout_copy(&copy->layout, &view->layout);
}

static inline int64_t view_count(const struct view *view) { return layout_count(&view->layout); }

#endif
