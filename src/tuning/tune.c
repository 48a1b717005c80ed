/* Tuning changes one thing at a time: first the family, then single settings, then the weight of
 * each tile that any family lists. A change is kept if the layers that it concerns are faster, are
 * so again when both profiles are timed anew, and agree with the baseline forms. */
#include "tuning/trials.h"
#include "tuning/tuning.h"

#include "base/arithmetic.h"
#include "base/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The layers run in float32 and in float16, which stands for bfloat16 too. */
enum width { WIDE = 1, NARROW = 2, BOTH_WIDTHS = 3 };

/* A smaller gain may be noise. */
static const double worthwhile = 0.97;

/* The layers that a change concerns, as sets. */
struct concern {
    int subjects, widths;
};

static const struct choice {
    size_t offset;
    struct concern concern;
    capability_set needs; /* any of these, or nothing */
    int count, values[3];
} choices[] = {
#define CHOICE(setting, subjects, widths, needs, ...)                                              \
    {                                                                                              \
        offsetof(struct profile, setting), {subjects, widths}, needs,                              \
            sizeof((int[]){__VA_ARGS__}) / sizeof(int), {                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
    CHOICE(units_float32, PRODUCTS | CONVOLUTIONS | ATTENTION, WIDE, CAN(FLOAT32_TILES), 0, 1),
    CHOICE(units_16_bits, PRODUCTS | CONVOLUTIONS | ATTENTION, NARROW, CAN(FLOAT16_TILES), 0, 1),
    CHOICE(stages_along_depth, PRODUCTS | CONVOLUTIONS, NARROW, CAN(FLOAT16_TILES), 0, 1),
    CHOICE(epilogue_turns, PRODUCTS | CONVOLUTIONS, BOTH_WIDTHS, MATRIX_UNITS, 1, 2),
    CHOICE(map_turns, OTHERS, BOTH_WIDTHS, 0, 4, 8),
    CHOICE(vector_map_turns, OTHERS, BOTH_WIDTHS, 0, 1, 2),
    CHOICE(reduction_quads, OTHERS, BOTH_WIDTHS, 0, 2, 4),
    CHOICE(busy_lane_terms, OTHERS, BOTH_WIDTHS, 0, 8, 16, 32),
    CHOICE(split_workgroups, OTHERS, BOTH_WIDTHS, 0, 4, 16),
    CHOICE(attention_split_workgroups, ATTENTION, BOTH_WIDTHS, 0, 2, 4, 8),
    CHOICE(depthwise_span, CONVOLUTIONS, BOTH_WIDTHS, 0, 4, 8),
};

/* These come last, so that a library has to beat our best. */
static const struct choice library_choices[] = {
    CHOICE(library_float32, PRODUCTS | CONVOLUTIONS | ATTENTION, WIDE, CAN(LIBRARY), 0, 1),
    CHOICE(library_16_bits, PRODUCTS | CONVOLUTIONS | ATTENTION, NARROW, CAN(LIBRARY), 0, 1),
};

struct tuner {
    ag_device *device;
    struct frame frame; /* which keeps the first failure */
    struct profile best, candidate;
    struct exercise exercises[2 * MAX_LAYERS];
    int count;
    struct tuning *tuning;
    progress_function *progress;
    double start, seconds, deadline; /* the last is the stage's */

    /* Of the best profile, for the latest concern, while `is_measured`. */
    bool is_measured;
    struct concern concern;
    struct seen_forms forms;
    double cost;
};

static int select_exercises(const struct tuner *tuner, struct concern concern,
                            struct exercise *selected) {
    int count = 0;
    for (const struct exercise *exercise = tuner->exercises;
         exercise < tuner->exercises + tuner->count; exercise++)
        if (exercise->layer->kind->subject & concern.subjects &&
            (is_narrow_float(exercise->dtype) ? NARROW : WIDE) & concern.widths)
            selected[count++] = *exercise;
    return count;
}

/* Only a lost device or an interruption ends the tuning. A candidate may run out of memory, or have
 * a kernel that the compiler refuses. */
static bool went_well(struct tuner *tuner, ag_status status) {
    if (status == AG_INTERRUPTED || stream_backend(tuner->device->stream)->lost)
        frame_check(&tuner->frame, status, NULL);
    tuner->progress(fmin((clock_seconds() - tuner->start) / tuner->seconds, 0.99));
    return status == AG_OK;
}

static bool compiles(struct tuner *tuner, const struct profile *profile, struct concern concern,
                     struct seen_forms *seen) {
    struct exercise selected[2 * MAX_LAYERS];
    int64_t fallbacks = stream_statistic(tuner->device->stream, AG_CPU_FALLBACKS);
    struct frame frame;
    frame_open(&frame, "tune");
    run_observed(&frame, tuner->device, profile, selected,
                 select_exercises(tuner, concern, selected), seen, NULL);
    return went_well(tuner, frame_close(&frame)) &&
           stream_statistic(tuner->device->stream, AG_CPU_FALLBACKS) == fallbacks;
}

/* The geometric mean of the layers' times, or infinity if one fails. */
static double cost_of(struct tuner *tuner, const struct profile *profile, struct concern concern) {
    struct exercise selected[2 * MAX_LAYERS];
    int count = select_exercises(tuner, concern, selected);
    double logarithms = 0, seconds;
    if (!went_well(tuner, routes_apply_profile(tuner->device, profile)))
        return INFINITY;
    for (int i = 0; i < count; i++) {
        if (!went_well(tuner, time_exercise(tuner->device->stream, &selected[i], &seconds)))
            return INFINITY;
        logarithms += log(seconds);
    }
    return exp(logarithms / (double)larger(count, 1));
}

static bool agrees_with_baseline(struct tuner *tuner, const struct profile *profile,
                                 const struct exercise *exercise) {
    ag_device *device = tuner->device;
    struct profile plain = *profile;
    profile_adopt(&plain, FAMILY_OTHER);
    plain.winograd_tiles[0].threads = 0;
    for (int i = 0; i < plain.weight_count; i++)
        plain.weights[i].percent =
            plain.weights[i].percent == SWITCHED_OFF ? SWITCHED_OFF : UNWEIGHTED;
    struct frame frame;
    struct seen_forms seen;
    struct tensors expected, actual;
    capability_set failed = device->failed;
    frame_open(&frame, "tune");
    device->failed |= MATRIX_UNITS | CAN(FLOAT16_DOTS) | CAN(SUBGROUPS) | CAN(LIBRARY);
    run_observed(&frame, device, &plain, exercise, 1, &seen, &expected);
    device->failed = failed;
    run_observed(&frame, device, profile, exercise, 1, &seen, &actual);
    bool agrees = results_agree(&frame, exercise->dtype, &actual, &expected);
    return went_well(tuner, frame_close(&frame)) && agrees;
}

static bool is_right(struct tuner *tuner, const struct profile *profile, struct concern concern) {
    struct exercise selected[2 * MAX_LAYERS];
    int count = select_exercises(tuner, concern, selected);
    for (struct exercise *exercise = selected; exercise < selected + count; exercise++) {
        if (!agrees_with_baseline(tuner, profile, exercise))
            return false;
        bool has_twin = exercise->dtype == AG_FLOAT16;
        exercise->dtype = AG_BFLOAT16;
        if (has_twin && !agrees_with_baseline(tuner, profile, exercise))
            return false;
    }
    return true;
}

static bool has_time(struct tuner *tuner) {
    bool is_late = clock_seconds() > tuner->deadline;
    tuner->tuning->was_cut_short |= is_late;
    return !is_late && !frame_failed(&tuner->frame);
}

static void measure_best(struct tuner *tuner, struct concern concern) {
    if (tuner->is_measured && memcmp(&tuner->concern, &concern, sizeof concern) == 0)
        return;
    compiles(tuner, &tuner->best, concern, &tuner->forms);
    tuner->cost = cost_of(tuner, &tuner->best, concern);
    tuner->concern = concern;
    tuner->is_measured = true;
}

/* Whether the candidate became the best. One that only weighs tiles is not timed unless that
 * changes which are used. */
static bool attempt(struct tuner *tuner, struct concern concern, bool only_weighs) {
    const struct profile *candidate = &tuner->candidate;
    struct seen_forms seen;
    if (!has_time(tuner))
        return false;
    measure_best(tuner, concern);
    if (!compiles(tuner, candidate, concern, &seen) ||
        (only_weighs && seen.signature == tuner->forms.signature))
        return false;
    tuner->tuning->candidates++;
    if (!(cost_of(tuner, candidate, concern) < worthwhile * tuner->cost))
        return false;
    tuner->cost = cost_of(tuner, &tuner->best, concern); /* a warm GPU may have slowed down */
    double cost = cost_of(tuner, candidate, concern);
    if (!(cost < worthwhile * tuner->cost))
        return false;
    if (!is_right(tuner, candidate, concern)) {
        tuner->tuning->wrong++;
        return false;
    }
    tuner->tuning->kept++;
    tuner->best = *candidate;
    tuner->forms = seen;
    tuner->cost = cost;
    return true;
}

/* ---- The stages */

/* A stage may last until this share of the whole time has passed. */
static void start_stage(struct tuner *tuner, double share) {
    tuner->deadline = tuner->start + share * tuner->seconds;
}

/* The device's own family comes first, in case ANYGPU_FAMILY has named another. */
static void try_families(struct tuner *tuner) {
    const enum family own = stream_backend(tuner->device->stream)->family,
                      first = tuner->tuning->family;
    for (int turn = -1; turn < FAMILY_COUNT; turn++) {
        enum family family = turn < 0 ? own : (enum family)turn;
        bool is_for_gpus =
            family != FAMILY_OTHER && family != FAMILY_CPU && family != FAMILY_SOFTWARE;
        if (family == first || (turn >= 0 && (family == own || !is_for_gpus)))
            continue;
        tuner->candidate = tuner->best;
        profile_adopt(&tuner->candidate, family);
        if (attempt(tuner, (struct concern){ALL_SUBJECTS, BOTH_WIDTHS}, false))
            tuner->tuning->family = family;
    }
}

static void try_choices(struct tuner *tuner, const struct choice *first, int count) {
    capability_set capabilities = tuner->device->claimed & ~tuner->device->failed;
    for (const struct choice *choice = first; choice < first + count; choice++) {
        for (int i = 0; i < choice->count && (!choice->needs || choice->needs & capabilities);
             i++) {
            tuner->candidate = tuner->best;
            int *setting = (int *)((char *)&tuner->candidate + choice->offset);
            if (*setting == choice->values[i])
                continue;
            *setting = choice->values[i];
            attempt(tuner, choice->concern, false);
        }
    }
}

static bool try_weight(struct tuner *tuner, const struct tile_list *list, enum width width,
                       struct tile_shape tile, int percent) {
    enum { ROOM_FOR_FAULTS = 32 };
    tuner->candidate = tuner->best;
    if (width == NARROW && list->method != BY_DOTS)
        weigh_tile(&tuner->candidate, list, AG_BFLOAT16, tile, percent);
    return weigh_tile(&tuner->candidate, list, width == WIDE ? AG_FLOAT32 : AG_FLOAT16, tile,
                      percent) &&
           tuner->candidate.weight_count <= MAX_WEIGHTS - ROOM_FOR_FAULTS &&
           attempt(tuner, (struct concern){(int)list->subject, (int)width}, true);
}

/* Gathers a list's tiles from every family, each once. */
static int gather_tiles(const struct tile_list *list,
                        struct tile_shape tiles[FAMILY_COUNT * MAX_LISTED_TILES]) {
    int count = 0;
    for (int position = 0; position < MAX_LISTED_TILES; position++) { /* the large ones first */
        for (enum family family = 0; family < FAMILY_COUNT; family++) {
            tiles[count] = tiles_in(profile_of(family), list)[position];
            int same = 0;
            while (memcmp(&tiles[same], &tiles[count], sizeof *tiles) != 0)
                same++;
            count += same == count && tiles[count].threads;
        }
    }
    return count;
}

/* A weight of 70 takes a tile wherever the cost model ranks it near the best, and 140 passes it
 * over there. Attention has no such model: any weight puts its tile first. */
static void try_tiles(struct tuner *tuner, const struct tile_list *list, enum width width) {
    struct tile_shape tiles[FAMILY_COUNT * MAX_LISTED_TILES];
    int count = gather_tiles(list, tiles);
    for (int i = 0; i < count; i++) {
        if (try_weight(tuner, list, width, tiles[i], 70) || list->subject == ATTENTION)
            continue;
        bool is_used = false;
        for (const struct form_name *form = tuner->forms.forms;
             form < tuner->forms.forms + tuner->forms.count; form++)
            is_used |= form->method == (int)list->method &&
                       memcmp(&form->tile, &tiles[i], sizeof *tiles) == 0;
        if (is_used)
            try_weight(tuner, list, width, tiles[i], 140);
    }
}

/* Each list gets an equal part of the time that is left. */
static void try_lists(struct tuner *tuner, double until) {
    frame_check(&tuner->frame, routes_apply_profile(tuner->device, &tuner->best), NULL);
    capability_set capabilities = stream_backend(tuner->device->stream)->capabilities;
    int left = 0;
    for (int pass = 0; pass < 2; pass++) { /* the first only counts */
        for (int i = 0; i < 2 * TILE_LIST_COUNT; i++) {
            const struct tile_list *list = &tile_lists[i / 2];
            if (!list_applies(list, i % 2 ? AG_FLOAT16 : AG_FLOAT32, capabilities))
                continue;
            if (pass == 0) {
                left++;
                continue;
            }
            double spent = (clock_seconds() - tuner->start) / tuner->seconds;
            start_stage(tuner, spent + (until - spent) / (left ? left-- : 1));
            try_tiles(tuner, list, i % 2 ? NARROW : WIDE);
        }
    }
}

/* Doubles a batch until the GPU is the limit, or its first input takes a share of the memory. */
static void size_exercise(struct tuner *tuner, struct exercise *exercise) {
    enum { MOST_BATCHES = 32, MEMORY_IN_INPUTS = 256 };
    const double long_enough = 0.001;
    struct stream *stream = tuner->device->stream;
    int64_t bytes = sizeof(float);
    for (int d = 0; d < 4; d++)
        bytes *= larger(exercise->layer->sizes[0][d], 1);
    double seconds;
    while (exercise->layer->grows && exercise->batches < MOST_BATCHES &&
           2 * bytes * exercise->batches <= stream_memory_bytes(stream) / MEMORY_IN_INPUTS &&
           went_well(tuner, time_exercise(stream, exercise, &seconds)) && seconds < long_enough)
        exercise->batches *= 2;
}

static void measure_shares(struct tuner *tuner, const struct profile *start) {
    for (int i = 0; i < 2 * SUBJECT_COUNT; i++) {
        struct concern concern = {1 << i / 2, i % 2 ? NARROW : WIDE};
        tuner->tuning->time_shares[i / 2][i % 2] =
            tuner->tuning->kept
                ? cost_of(tuner, &tuner->best, concern) / cost_of(tuner, start, concern)
                : 1;
    }
}

static void search(struct tuner *tuner, const struct layer *layers) {
    const struct profile start = tuner->best;
    for (int i = 0; layers[i / 2].name; i++)
        tuner->exercises[tuner->count++] =
            (struct exercise){&layers[i / 2], i % 2 ? AG_FLOAT16 : AG_FLOAT32, 1};
    struct frame *frame = &tuner->frame;
    run_observed(frame, tuner->device, &start, tuner->exercises, tuner->count, &tuner->forms, NULL);
    for (int i = 0; i < tuner->count && !frame_failed(frame); i++)
        size_exercise(tuner, &tuner->exercises[i]);
    if (frame_failed(frame))
        return;
    start_stage(tuner, 0.45);
    try_families(tuner);
    start_stage(tuner, 0.6);
    try_choices(tuner, choices, LENGTH(choices));
    try_lists(tuner, 0.9);
    tuner->deadline = INFINITY;
    try_choices(tuner, library_choices, LENGTH(library_choices));
    measure_shares(tuner, &start);
}

ag_status tune(ag_device *device, const struct layer *layers, double seconds,
               progress_function *progress, struct tuning *tuning) {
    *tuning = (struct tuning){0};
    TRY(starting_family(device, &tuning->family));
    struct tuner *tuner = calloc(1, sizeof *tuner);
    if (!tuner)
        return FAIL_HOST_MEMORY();
    const struct backend *backend = stream_backend(device->stream);
    const struct profile before = backend->profile;
    *tuner = (struct tuner){device,
                            .best = *profile_of(backend->family),
                            .tuning = tuning,
                            .progress = progress,
                            .start = clock_seconds(),
                            .seconds = seconds};
    profile_adopt(&tuner->best, tuning->family);
    for (int i = 0; i < before.weight_count; i++)
        if (before.weights[i].percent == SWITCHED_OFF)
            profile_weigh(&tuner->best, &before.weights[i].form, SWITCHED_OFF);
    frame_open(&tuner->frame, "tune");
    search(tuner, layers);
    ag_status status = frame_close(&tuner->frame);
    if (status == AG_OK)
        status = store_tuning(device, tuning->family, &tuner->best, tuning->path);
    struct failure outcome;
    failure_capture(&outcome, status);
    device->is_tuned |= status == AG_OK;
    status = routes_apply_profile(device, status == AG_OK ? &tuner->best : &before);
    free(tuner);
    return outcome.status == AG_OK ? status : failure_raise(&outcome);
}
