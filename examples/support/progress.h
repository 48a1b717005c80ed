#ifndef EXAMPLES_SUPPORT_PROGRESS_H
#define EXAMPLES_SUPPORT_PROGRESS_H

#include <stdint.h>

/* On a terminal, returns to the start of the line and clears it. */
#define NEW_BAR "\r\033[K"

double seconds_now(void);

/* Prints "######.................. ". */
void print_bar(int64_t done, int64_t total);

#endif
