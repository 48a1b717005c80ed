/* The library's failures, for programs that just end on one. */
#ifndef EXAMPLES_SUPPORT_CHECKED_H
#define EXAMPLES_SUPPORT_CHECKED_H

#include <anygpu/anygpu.h>

/* Dies with the library's message, unless the status is AG_OK. */
void check(ag_status status);

/* Reads a tensor that was kept past its scope, and lets it go. */
double take_item(ag_tensor *kept);

/* A note of a checkpoint that is a whole number, or die. */
uint64_t whole_note(const ag_safetensors *file, const char *key);

#endif
