/* The linker sends the engine's allocations through here, to be counted and to be refused. */
#ifndef ANYGPU_TESTS_HEAP_H
#define ANYGPU_TESTS_HEAP_H

#include <stdint.h>

int64_t heap_blocks(void);
int64_t heap_bytes(void);

#endif
