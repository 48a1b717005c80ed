/* Variants reach code that this machine, or tensors of a test's size, would not. */
#ifndef ANYGPU_TESTS_VARIANTS_H
#define ANYGPU_TESTS_VARIANTS_H

/* Changes the device under test. The empty name changes nothing. */
void apply_variant(const char *name);

#endif
