/* The public handle, and the thread's scopes that own handles. */
#ifndef ANYGPU_AUTOGRAD_TENSOR_H
#define ANYGPU_AUTOGRAD_TENSOR_H

#include "anygpu/anygpu.h"
#include "stream/storage.h"

struct ag_tensor {
    atomic_int references;
    ag_tensor *next_in_scope;
    struct node *node; /* how its gradient is passed on; NULL if it needs none */
    bool is_alias;     /* it was made as a view of another tensor */
    bool is_detached;  /* it does not follow its storage's history */
    uint64_t rewrites; /* its storage's count when `node` was right */
    struct view view;
};

/* A handle with one reference, which retains the view's storage. NULL if memory ran out. */
ag_tensor *tensor_create(const struct view *view);

/* Passes the reference to the innermost scope, if there is one. */
void scope_adopt(ag_tensor *tensor);

ag_status scope_status(void);
bool scope_records_gradients(void);
ag_dtype scope_autocast(void); /* AG_FLOAT32 where it is off */

/* Makes a failure stick to the innermost scope, and returns it. Outside any scope this is also
 * where queued work gets started. */
ag_status scope_report(ag_status status);

/* A scope of the library's own, for a function that is written with public ones. Its failure is
 * passed outwards, and it starts no work. */
void scope_enter(void);
ag_status scope_leave(void);

#endif
