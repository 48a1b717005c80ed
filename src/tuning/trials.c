#include "tuning/trials.h"

#include "base/arithmetic.h"
#include "base/hash.h"

#include <string.h>

#define LIST(subject, method, list, first, last)                                                   \
    { subject, BY_##method, offsetof(struct profile, list), PRIMITIVE_##first, PRIMITIVE_##last }

const struct tile_list tile_lists[] = {
    LIST(PRODUCTS, MATRIX_UNITS, matrix_unit_tiles, MATMUL, PACKED_MATMUL),
    LIST(PRODUCTS, DOTS, baseline_tiles, MATMUL, PACKED_MATMUL),
    LIST(PRODUCTS, BLOCKS, baseline_tiles, MATMUL, PACKED_MATMUL),
    LIST(PRODUCTS, VECTORS, vector_tiles, MATMUL, PACKED_MATMUL),
    LIST(PRODUCTS, VECTORS, crosswise_vector_tiles, MATMUL, PACKED_MATMUL),
    LIST(PRODUCTS, BUNDLES, bundle_tiles, PACKED_MATMUL, PACKED_MATMUL),
    LIST(PRODUCTS, BUNDLE_UNITS, bundle_unit_tiles, PACKED_MATMUL, PACKED_MATMUL),
    LIST(ATTENTION, MATRIX_UNITS, attention_unit_tiles, ATTENTION, ATTENTION),
    LIST(ATTENTION, MATRIX_UNITS, attention_query_unit_tiles, ATTENTION_QUERY_GRADIENT,
         ATTENTION_QUERY_GRADIENT),
    LIST(ATTENTION, MATRIX_UNITS, attention_key_unit_tiles, ATTENTION_KEY_GRADIENTS,
         ATTENTION_KEY_GRADIENTS),
    LIST(ATTENTION, BLOCKS, attention_tiles, ATTENTION, ATTENTION_KEY_GRADIENTS),
    LIST(CONVOLUTIONS, MATRIX_UNITS, matrix_unit_tiles, CONV, CONV_WEIGHT_GRADIENT),
    LIST(CONVOLUTIONS, DOTS, baseline_tiles, CONV, CONV_WEIGHT_GRADIENT),
    LIST(CONVOLUTIONS, WINOGRAD, winograd_tiles, CONV, CONV_WEIGHT_GRADIENT),
    LIST(CONVOLUTIONS, BLOCKS, baseline_tiles, CONV, CONV_WEIGHT_GRADIENT),
};

bool list_applies(const struct tile_list *list, ag_dtype dtype, capability_set capabilities) {
    bool has_units = capabilities & dtypes[dtype].matrix_units &&
                     (list->subject != ATTENTION || capabilities & CAN(TILE_ITEMS));
    if (list->method == BY_MATRIX_UNITS)
        return has_units;
    if (list->method == BY_BUNDLE_UNITS)
        return has_units && capabilities & CAN(FACTOR_ITEMS);
    if (list->method == BY_DOTS && (dtype != AG_FLOAT16 || !(capabilities & CAN(FLOAT16_DOTS))))
        return false;
    return list->method == BY_VECTORS || list->method == BY_BUNDLES || dtype == AG_FLOAT32 ||
           !has_units;
}

bool weigh_tile(struct profile *profile, const struct tile_list *list, ag_dtype dtype,
                struct tile_shape tile, int percent) {
    bool changed = false;
    for (enum primitive primitive = list->first; primitive <= list->last; primitive++) {
        struct form_name form = {primitive, (int16_t)dtype, list->method, tile};
        int weight = weight_of(profile, &form);
        changed |=
            weight != SWITCHED_OFF && weight != percent && profile_weigh(profile, &form, percent);
    }
    return changed;
}

static void observe(struct form_observer *observer, const struct form_name *form,
                    capability_set used) {
    struct seen_forms *seen = (struct seen_forms *)observer;
    seen->capabilities |= used;
    seen->signature += form ? hash_bytes(form, sizeof *form) : 1;
    for (int i = 0; form && i < seen->count; i++)
        if (memcmp(&seen->forms[i], form, sizeof *form) == 0)
            return;
    if (form && seen->count < MAX_SEEN_FORMS)
        seen->forms[seen->count++] = *form;
}

void seen_forms_clear(struct seen_forms *seen) { *seen = (struct seen_forms){{observe}}; }

void run_observed(struct frame *frame, ag_device *device, const struct profile *profile,
                  const struct exercise *exercises, int count, struct seen_forms *seen,
                  struct tensors *results) {
    seen_forms_clear(seen);
    frame_check(frame, routes_apply_profile(device, profile), NULL);
    stream_observe_forms(device->stream, &seen->observer);
    for (int i = 0; i < count; i++) {
        struct frame_mark mark = frame_mark(frame);
        struct tensors own = exercise_results(frame, device->stream, &exercises[i]);
        if (results)
            results[i] = own;
        else
            frame_keep_only(frame, mark, &failed_view);
    }
    frame_check(frame, stream_finish(device->stream), NULL);
    stream_observe_forms(device->stream, NULL);
}
