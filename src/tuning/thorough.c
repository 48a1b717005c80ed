/* A layer whose results differ from the CPU's has used a kernel that the driver gets wrong. To find
 * which, its forms and capabilities are switched off one after another until it is right. Then
 * those that were not to blame are switched on again. */
#include "tuning/trials.h"
#include "tuning/tuning.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

/* The pass in which a small layer takes the forms of a large one: several turns for each thread. */
static const struct tile_list as_large = {OTHERS};

/* A tile that takes the place of what the profile would choose. Without a list, there is none. */
struct forcing {
    const struct tile_list *list;
    struct tile_shape tile;
    int percent;
};

struct check {
    ag_device *device;
    struct profile profile; /* with the forms that have been found wrong */
    capability_set faulty;
    struct verdict *verdict;
    struct seen_forms all; /* since the dtype changed */

    struct exercise exercises[MAX_LAYERS];
    struct tensors expected[MAX_LAYERS];
    int count;
};

/* A form to switch off, unless it names a capability. */
struct remedy {
    struct form_name form;
    capability_set capability;
    bool is_applied;
};

struct remedies {
    struct remedy items[MAX_SEEN_FORMS];
    int count;
};

static void apply_remedies(const struct remedies *remedies, struct profile *profile,
                           capability_set *faulty) {
    for (const struct remedy *remedy = remedies->items; remedy < remedies->items + remedies->count;
         remedy++) {
        if (remedy->is_applied && remedy->capability)
            *faulty |= remedy->capability;
        else if (remedy->is_applied)
            profile_weigh(profile, &remedy->form, SWITCHED_OFF);
    }
}

/* Runs `count` exercises from `first` on, and returns a bit for each that is wrong. */
static uint32_t find_wrong(struct frame *outer, struct check *check, const struct forcing *forcing,
                           const struct remedies *remedies, int first, int count,
                           struct seen_forms *seen) {
    struct profile profile = check->profile;
    capability_set failed = check->device->failed;
    if (remedies)
        apply_remedies(remedies, &profile, &check->device->failed);
    if (forcing->list == &as_large)
        profile.busy_points = 0;
    else if (forcing->list)
        weigh_tile(&profile, forcing->list, check->exercises[first].dtype, forcing->tile,
                   forcing->percent);

    struct frame frame;
    struct tensors results[MAX_LAYERS];
    uint32_t wrong = 0;
    frame_open(&frame, outer->name);
    run_observed(&frame, check->device, &profile, check->exercises + first, count, seen, results);
    for (int i = 0; i < count; i++)
        wrong |= (uint32_t)!results_agree(&frame, check->exercises[first].dtype, &results[i],
                                          &check->expected[first + i])
                 << i;
    check->device->failed = failed;
    return frame_close_within(outer, &frame) ? wrong : 0;
}

static bool is_listed(const struct remedies *remedies, struct remedy remedy) {
    for (int i = 0; i < remedies->count; i++)
        if (remedies->items[i].capability == remedy.capability &&
            memcmp(&remedies->items[i].form, &remedy.form, sizeof remedy.form) == 0)
            return true;
    return false;
}

/* Applies the cheapest remedy that is still untried: another tile, then a capability less, then the
 * CPU in place of a kernel that has no other form. Tiles take turns with the rest, since a whole
 * family of them may be wrong. False if none is left. */
static bool add_remedy(struct remedies *remedies, const struct seen_forms *seen) {
    enum { TILES_FIRST = 6 };
    struct remedy best = {0};
    int least_price = INT32_MAX;
    for (int i = 0; i < seen->count + CAPABILITY_COUNT; i++) {
        struct remedy remedy = {.is_applied = true};
        int price = 1;
        if (i < seen->count) {
            remedy.form = seen->forms[i];
            price = !has_methods(remedy.form.primitive) ? 3 : remedies->count < TILES_FIRST ? 0 : 2;
        } else if (!(remedy.capability = seen->capabilities & 1 << (i - seen->count))) {
            continue;
        }
        if (price < least_price && !is_listed(remedies, remedy))
            best = remedy, least_price = price;
    }
    if (!best.is_applied || remedies->count == LENGTH(remedies->items))
        return false;
    remedies->items[remedies->count++] = best;
    return true;
}

static void cure(struct frame *frame, struct check *check, const struct forcing *forcing,
                 int exercise) {
    struct remedies remedies = {0};
    struct seen_forms seen;
    while (find_wrong(frame, check, forcing, &remedies, exercise, 1, &seen)) {
        if (!add_remedy(&remedies, &seen)) {
            check->verdict->wrong = check->exercises[exercise].layer->name;
            return;
        }
    }
    for (struct remedy *remedy = remedies.items; remedy < remedies.items + remedies.count - 1;
         remedy++) {
        remedy->is_applied = false;
        remedy->is_applied = find_wrong(frame, check, forcing, &remedies, exercise, 1, &seen);
    }
    if (!frame_failed(frame))
        apply_remedies(&remedies, &check->profile, &check->faulty);
    check->device->failed |= check->faulty;
}

static void check_pass(struct frame *frame, struct check *check, const struct forcing *forcing) {
    int first = 0, count = 0;
    for (int i = 0; i < check->count; i++) /* a subject's layers are neighbours */
        if (!forcing->list || check->exercises[i].layer->kind->subject == forcing->list->subject)
            first = count++ ? first : i;
    if (!count || frame_failed(frame) || check->verdict->wrong)
        return;
    struct seen_forms seen;
    uint32_t wrong = find_wrong(frame, check, forcing, NULL, first, count, &seen);
    for (int i = 0; i < seen.count; i++)
        check->all.observer.observe(&check->all.observer, &seen.forms[i], 0);
    for (int i = 0; i < count && !check->verdict->wrong; i++)
        if (wrong >> i & 1)
            cure(frame, check, forcing, first + i);
}

static void check_list(struct frame *frame, struct check *check, const struct tile_list *list,
                       ag_dtype dtype) {
    const struct profile tuned = check->profile;
    for (const struct tile_shape *tile = tiles_in(&tuned, list); tile->threads; tile++)
        check_pass(frame, check, &(struct forcing){list, *tile, FORCED});
    for (const struct weight *weight = tuned.weights; weight < tuned.weights + tuned.weight_count;
         weight++)
        if (weight->percent != SWITCHED_OFF && weight->form.primitive == (int)list->first &&
            weight->form.dtype == (int)dtype && weight->form.method == (int)list->method)
            check_pass(frame, check, &(struct forcing){list, weight->form.tile, FAVOURED});
}

static const ag_dtype checked_dtypes[] = {AG_FLOAT32, AG_FLOAT16, AG_BFLOAT16};

static ag_status check_dtype(struct check *check, struct stream *cpu, int position,
                             progress_function *progress) {
    ag_dtype dtype = checked_dtypes[position];
    struct frame frame;
    frame_open(&frame, "doctor");
    for (int i = 0; i < check->count; i++) {
        check->exercises[i].dtype = dtype;
        check->expected[i] = exercise_results(&frame, cpu, &check->exercises[i]);
    }
    seen_forms_clear(&check->all);
    check_pass(&frame, check, &(struct forcing){0});
    check_pass(&frame, check, &(struct forcing){&as_large});
    for (int i = 0; i < TILE_LIST_COUNT; i++) {
        progress((position + (i + 1.0) / (TILE_LIST_COUNT + 1)) / LENGTH(checked_dtypes));
        if (list_applies(&tile_lists[i], dtype,
                         stream_backend(check->device->stream)->capabilities))
            check_list(&frame, check, &tile_lists[i], dtype);
    }
    check->verdict->forms += check->all.count;
    return frame_close(&frame);
}

ag_status check_thoroughly(ag_device *device, const struct layer *layers,
                           progress_function *progress, struct verdict *verdict) {
    ag_device *cpu;
    TRY(routes_open("cpu", &cpu));
    struct check *check = calloc(1, sizeof *check);
    if (!check)
        return FAIL_HOST_MEMORY();
    *verdict = (struct verdict){0};
    check->device = device;
    check->verdict = verdict;
    check->profile = stream_backend(device->stream)->profile;
    check->faulty = device->failed;
    for (; layers[check->count].name; check->count++)
        check->exercises[check->count] = (struct exercise){&layers[check->count], .batches = 1};
    ag_status status = AG_OK;
    for (int i = 0; i < LENGTH(checked_dtypes) && status == AG_OK; i++)
        status = check_dtype(check, cpu->stream, i, progress);

    verdict->switched_off = __builtin_popcount(check->faulty);
    for (int i = 0; i < check->profile.weight_count; i++)
        verdict->switched_off += check->profile.weights[i].percent == SWITCHED_OFF;
    if (status == AG_OK)
        status = store_faults(device, &check->profile, check->faulty, verdict->path);
    struct failure outcome;
    failure_capture(&outcome, status);
    status = routes_apply_profile(device, &check->profile);
    free(check);
    return outcome.status == AG_OK ? status : failure_raise(&outcome);
}
