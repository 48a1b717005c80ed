#include "base/array.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

bool array_grow(void *items_address, int *capacity, size_t needed, size_t item_size) {
    size_t grown = needed < 8 ? 16 : needed * 2;
    if (grown > INT_MAX)
        return false;
    void *items;
    memcpy(&items, items_address, sizeof items);
    items = realloc(items, grown * item_size);
    if (!items)
        return false;
    memcpy(items_address, &items, sizeof items);
    *capacity = (int)grown;
    return true;
}
