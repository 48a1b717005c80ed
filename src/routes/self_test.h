/* What the two files of the self-test share. */
#ifndef ANYGPU_ROUTES_SELF_TEST_H
#define ANYGPU_ROUTES_SELF_TEST_H

#include "ops/core/frame.h"

/* Whether the result's bytes are these. */
bool has_bytes(struct frame *frame, const struct view *result, const void *expected, size_t bytes);
#define EQUALS(result, array) has_bytes(frame, result, array, sizeof(array))

/* self_test_products.c */
bool check_baseline_products(struct frame *frame, struct stream *stream);
bool check_float16_dots(struct frame *frame, struct stream *stream);
bool check_float32_tiles(struct frame *frame, struct stream *stream);
bool check_float16_tiles(struct frame *frame, struct stream *stream);
bool check_bfloat16_tiles(struct frame *frame, struct stream *stream);
bool check_tile_items(struct frame *frame, struct stream *stream);
bool check_factor_items(struct frame *frame, struct stream *stream);
bool check_library(struct frame *frame, struct stream *stream);

#endif
