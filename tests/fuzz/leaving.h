/* The example's parsers end the program on bad input. Under a fuzzer, they come back here. */
#ifndef ANYGPU_TESTS_FUZZ_LEAVING_H
#define ANYGPU_TESTS_FUZZ_LEAVING_H

#include <setjmp.h>

extern jmp_buf leaving;

/* Frees what the parser held when it left, or returned. */
void tidy_after_parser(void);

#endif
