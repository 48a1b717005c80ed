/* A process plays one Mac for life, and a violation ends it, so each case runs in a child. */
#ifndef ANYGPU_TESTS_METAL_CHILD_H
#define ANYGPU_TESTS_METAL_CHILD_H

#include "engine/support/harness.h"

/* In a child, where cmocka's checks would jump into a copy of the suite. */
#define EXPECT(condition) ((condition) ? (void)0 : fail_child(#condition, __LINE__))
_Noreturn void fail_child(const char *condition, int line);

/* `mac` is a value of METAL_DOUBLE. Gives the child's standard error, until the next call. */
const char *passes_on(const char *mac, void (*body)(void));
/* The double stops the child, with a message that contains `words`. */
void is_stopped_on(const char *mac, void (*body)(void), const char *words);

#endif
