/* Growable arrays. A zeroed one is empty; free its `items` when done. */
#ifndef ANYGPU_BASE_ARRAY_H
#define ANYGPU_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        int count, capacity;                                                                       \
    }

/* Makes room for `extra` more items. False if memory ran out, with the array unchanged. */
#define ARRAY_RESERVE(array, extra)                                                                \
    ((array)->capacity - (array)->count >= (extra) ||                                              \
     array_grow(&(array)->items, &(array)->capacity, (size_t)(array)->count + (size_t)(extra),     \
                sizeof *(array)->items)) /* NOLINT(bugprone-sizeof-expression) */

#define ARRAY_PUSH(array, item)                                                                    \
    (ARRAY_RESERVE(array, 1) && ((array)->items[(array)->count++] = (item), true))

bool array_grow(void *items_address, int *capacity, size_t needed, size_t item_size);

#endif
