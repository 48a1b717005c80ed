/* The thorough check, tuning, and the files that they leave for later runs. Each child is one run.
 */
#include "child.h"

#include "base/arithmetic.h"
#include "ir/form_text.h"
#include "tuning/trials.h"
#include "tuning/tuning.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[] = "tuning.XXXXXX";

static void clear_folder(void) {
    glob_t files;
    char pattern[64];
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    if (glob(pattern, 0, NULL, &files) == 0)
        for (size_t i = 0; i < files.gl_pathc; i++)
            unlink(files.gl_pathv[i]);
    globfree(&files);
    unsetenv("METAL_DOUBLE_MISCOMPILE");
    unsetenv("ANYGPU_FAMILY");
}

/* NULL unless there is just one. */
static FILE *open_stored_file(void) {
    glob_t files;
    char pattern[64];
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    FILE *file = glob(pattern, 0, NULL, &files) == 0 && files.gl_pathc == 1
                     ? fopen(files.gl_pathv[0], "r+")
                     : NULL;
    globfree(&files);
    return file;
}

/* A list of the one layer that the children work with. */
static struct layer layers[2];

static void take_layer(const char *name) {
    for (const struct layer *layer = small_layers; layer->name; layer++)
        if (strcmp(layer->name, name) == 0)
            layers[0] = *layer;
    assert_string_equal(layers[0].name, name);
}

static const struct profile *profile_in_use(void) {
    return &stream_backend(ag_device_open("metal")->stream)->profile;
}

static bool layer_is_right(ag_dtype dtype, struct seen_forms *seen) {
    struct exercise exercise = {layers, dtype, 1};
    struct profile profile = *profile_in_use();
    struct frame frame;
    struct tensors actual;
    frame_open(&frame, "test");
    run_observed(&frame, ag_device_open("metal"), &profile, &exercise, 1, seen, &actual);
    struct tensors expected = exercise_results(&frame, ag_device_open("cpu")->stream, &exercise);
    bool is_right = results_agree(&frame, dtype, &actual, &expected);
    EXPECT(frame_close(&frame) == AG_OK);
    return is_right;
}

static void follow(double done) {
    static double earlier;
    EXPECT(done >= earlier && done <= 1);
    earlier = done;
}

/* The other tests take one layer each, since the double is slow. */
static void run_every_layer_on_the_cpu(void) {
    struct stream *cpu = ag_device_open("cpu")->stream;
    const struct layer *const lists[] = {small_layers, model_layers};
    for (int i = 0; i < LENGTH(lists); i++) {
        for (const struct layer *layer = lists[i]; layer->name; layer++) {
            struct frame frame;
            frame_open(&frame, "test");
            struct tensors results =
                exercise_results(&frame, cpu, &(struct exercise){layer, AG_FLOAT32, 1});
            EXPECT(results_agree(&frame, AG_FLOAT32, &results, &results)); /* unless one is NaN */
            EXPECT(frame_close(&frame) == AG_OK);
        }
    }
}

TEST(every_layer_is_valid) { passes_on("m1", run_every_layer_on_the_cpu); }

/* ---- The thorough check */

static void get_it_right(void) { EXPECT(layer_is_right(AG_FLOAT32, &(struct seen_forms){0})); }
static void get_it_wrong(void) { EXPECT(!layer_is_right(AG_FLOAT32, &(struct seen_forms){0})); }

static const char *expected_form;

/* With one tile in each list, which leaves few kernels to compile. */
static struct verdict check_briefly(void) {
    struct profile profile = *profile_in_use();
    profile.matrix_unit_tiles[1].threads = profile.baseline_tiles[1].threads =
        profile.winograd_tiles[1].threads = 0;
    profile.attention_tiles[1].threads = 0;
    EXPECT(routes_apply_profile(ag_device_open("metal"), &profile) == AG_OK);
    struct verdict verdict;
    EXPECT(check_thoroughly(ag_device_open("metal"), layers, follow, &verdict) == AG_OK);
    return verdict;
}

static void find_one_form(void) {
    struct verdict verdict = check_briefly();
    EXPECT(!verdict.wrong && verdict.switched_off == 1 && verdict.forms > 3);
    EXPECT(strcmp(form_text(&profile_in_use()->weights[0].form).text, expected_form) == 0);
}

static bool takes_the_tile_of_one_column(const char *layer) {
    const struct tile_shape tile = {8, 1, 1024, 256, .depths_at_once = 4};
    struct profile profile = *profile_in_use();
    profile_weigh(&profile, &(struct form_name){PRIMITIVE_MATMUL, AG_FLOAT32, BY_VECTORS, tile},
                  FAVOURED);
    EXPECT(routes_apply_profile(ag_device_open("metal"), &profile) == AG_OK);
    struct seen_forms seen;
    take_layer(layer);
    EXPECT(layer_is_right(AG_FLOAT32, &seen));
    bool is_taken = false;
    for (int i = 0; i < seen.count; i++)
        is_taken |= memcmp(&seen.forms[i].tile, &tile, sizeof tile) == 0;
    return is_taken;
}

/* Across the depth, a thread would have four columns, and write past its shared memory. */
static void favour_one_column(void) {
    EXPECT(takes_the_tile_of_one_column("a linear layer of few rows"));
    EXPECT(!takes_the_tile_of_one_column("a product of few rows"));
}

TEST(a_weighted_tile_is_taken_only_where_it_fits) {
    clear_folder();
    passes_on("m1", favour_one_column);
}

TEST(a_miscompiled_form_is_found_and_later_runs_are_right) {
    clear_folder();
    take_layer("attention for one query");
    setenv("METAL_DOUBLE_MISCOMPILE",
           "#define IS_ATTENTION 1\n#define DEPTHS_AT_ONCE 2\n#define INPUT_BYTES 4\n", true);
    expected_form = "attention float32 vectors 4x0x0/128/0x0/2";
    passes_on("radeon", get_it_wrong);
    passes_on("radeon", find_one_form);
    assert_string_equal(passes_on("radeon", get_it_right), "");
    assert_non_null(strstr(passes_on("radeon,updated", get_it_wrong), "for another driver"));
}

TEST(so_is_a_tile_that_only_large_operands_would_reach) {
    clear_folder();
    take_layer("a product of transposes");
    setenv("METAL_DOUBLE_MISCOMPILE",
           "#define TILE_ROWS 128\n#define LEFT_IS_VECTOR 1\n#define RIGHT_IS_VECTOR 0\n#define "
           "INPUT_BYTES 4\n",
           true);
    expected_form = "matmul float32 blocks 128x128x8/256/2x2/0";
    passes_on("radeon", get_it_right);
    passes_on("radeon", find_one_form);
}

static void lose_subgroups(void) {
    struct verdict verdict = check_briefly();
    EXPECT(!verdict.wrong && verdict.switched_off == 1);
}

static void do_without_subgroups(void) {
    get_it_right();
    EXPECT(ag_device_open("metal")->failed & CAN(SUBGROUPS));
    EXPECT(ag_device_statistic(ag_device_open("metal"), AG_CPU_FALLBACKS) == 0);
}

TEST(a_kernel_with_no_other_tile_loses_a_capability) {
    clear_folder();
    take_layer("batch norm");
    setenv("METAL_DOUBLE_MISCOMPILE",
           "#define USES_SUBGROUPS 1\n#define IS_REDUCE 1\n#define RANK 3\n", true);
    passes_on("m1", get_it_wrong);
    passes_on("m1", lose_subgroups);
    passes_on("m1", do_without_subgroups);
}

static void find_nothing(void) { EXPECT(check_briefly().switched_off == 0); }

TEST(a_sound_gpu_leaves_no_file) {
    clear_folder();
    take_layer("attention for one query");
    passes_on("radeon", find_nothing);
    assert_null(open_stored_file());
}

static void find_the_largest_tile_at_once(void) {
    EXPECT(profile_in_use()->weight_count == 1 &&
           profile_in_use()->weights[0].percent == SWITCHED_OFF);
}

TEST(the_self_test_tries_the_largest_tile_in_each_layout) {
    static const char *const layouts[] = {"LEFT_ALONG_DEPTH 0", "LEFT_ALONG_DEPTH 1",
                                          "RIGHT_ALONG_DEPTH 0", "RIGHT_ALONG_DEPTH 1"};
    clear_folder();
    for (int i = 0; i < LENGTH(layouts); i++) {
        char lines[128];
        snprintf(lines, sizeof lines, "#define TILE_ROWS 128\n#define %s\n", layouts[i]);
        setenv("METAL_DOUBLE_MISCOMPILE", lines, true);
        passes_on("radeon", find_the_largest_tile_at_once);
    }
}

/* ---- Tuning, with made-up times in place of the clock's */

static const char *quick_form;
static bool library_is_quick;

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
ag_status __wrap_time_exercise(struct stream *stream, const struct exercise *exercise,
                               double *seconds) {
    const struct profile profile = stream_backend(stream)->profile;
    struct seen_forms seen;
    struct frame frame;
    frame_open(&frame, "test");
    run_observed(&frame, stream_owner(stream), &profile, exercise, 1, &seen, NULL);
    *seconds = profile.subgroup == 32 && profile.reduction_quads == 2 ? 2 : 1;
    for (int i = 0; i < seen.count; i++)
        *seconds /= quick_form && strcmp(form_text(&seen.forms[i]).text, quick_form) == 0 ? 2 : 1;
    if (exercise->dtype == AG_FLOAT32 ? profile.library_float32 : profile.library_16_bits)
        *seconds *= library_is_quick && exercise->dtype == AG_FLOAT32 ? 0.5 : 2;
    return frame_close(&frame);
}

static int expected_wrong;

static void tune_once(void) {
    struct tuning tuning;
    EXPECT(tune(ag_device_open("metal"), layers, 1e6, follow, &tuning) == AG_OK);
    EXPECT(tuning.wrong == expected_wrong && !tuning.was_cut_short);
    EXPECT(tuning.time_shares[2][0] == (expected_wrong ? 1 : 0.25));
}

static bool uses_quick_form(void) {
    struct seen_forms seen;
    EXPECT(layer_is_right(AG_FLOAT32, &seen));
    bool is_used = false;
    for (int i = 0; i < seen.count; i++)
        is_used |= strcmp(form_text(&seen.forms[i]).text, quick_form) == 0;
    return is_used;
}

static void run_tuned(void) {
    EXPECT(ag_device_open("metal")->is_tuned && uses_quick_form());
    EXPECT(profile_in_use()->library_float32 && !profile_in_use()->library_16_bits);
}

static void run_untuned(void) { EXPECT(!uses_quick_form() && !profile_in_use()->library_float32); }

static void take_attention(void) {
    clear_folder();
    take_layer("attention");
    layers[0].trains = false;
    quick_form = "attention float32 blocks 0x32x0/256/1x0/0";
}

TEST(tuning_keeps_what_is_faster_until_its_file_is_damaged_or_outdated) {
    take_attention();
    library_is_quick = true, expected_wrong = 0;
    passes_on("radeon", run_untuned);
    passes_on("radeon", tune_once);
    assert_string_equal(passes_on("radeon", run_tuned), "");
    assert_non_null(strstr(passes_on("radeon,updated", run_untuned), "for another driver"));
    assert_string_equal(passes_on("m1", run_untuned), "");

    FILE *file = open_stored_file();
    assert_non_null(file);
    fseek(file, -40, SEEK_END);
    fputc('#', file);
    fclose(file);
    const char *notice = passes_on("radeon", run_untuned);
    assert_true(strstr(notice, "is damaged; run `anygpu tune`") && strchr(notice, '\n')[1] == '\0');
}

TEST(tuning_refuses_a_faster_form_that_is_wrong) {
    take_attention();
    library_is_quick = false, expected_wrong = 1;
    setenv("METAL_DOUBLE_MISCOMPILE",
           "#define IS_ATTENTION 1\n#define TILE_COLUMNS 32\n#define ROW_BLOCKS 1\n", true);
    passes_on("radeon", tune_once);
    passes_on("radeon", run_untuned);
}

static void leave_another_vendors_profile(void) {
    struct tuning tuning;
    EXPECT(profile_in_use()->reduction_quads == 2);
    EXPECT(tune(ag_device_open("metal"), layers, 1e6, follow, &tuning) == AG_OK);
    EXPECT(tuning.family == FAMILY_AMD_GCN && profile_in_use()->reduction_quads == 4);
}

static void refuse_the_family(void) {
    EXPECT(!ag_device_open("metal") && strstr(ag_error_message(), "amd-rdna,") &&
           strstr(ag_error_message(), "not 'amd'"));
}

TEST(tuning_can_start_from_another_family) {
    take_attention();
    quick_form = NULL, library_is_quick = false;
    setenv("ANYGPU_FAMILY", "intel", true);
    passes_on("radeon", leave_another_vendors_profile);
    setenv("ANYGPU_FAMILY", "amd", true);
    passes_on("radeon", refuse_the_family);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layer_is_valid),
        cmocka_unit_test(a_weighted_tile_is_taken_only_where_it_fits),
        cmocka_unit_test(a_miscompiled_form_is_found_and_later_runs_are_right),
        cmocka_unit_test(so_is_a_tile_that_only_large_operands_would_reach),
        cmocka_unit_test(a_kernel_with_no_other_tile_loses_a_capability),
        cmocka_unit_test(a_sound_gpu_leaves_no_file),
        cmocka_unit_test(the_self_test_tries_the_largest_tile_in_each_layout),
        cmocka_unit_test(tuning_keeps_what_is_faster_until_its_file_is_damaged_or_outdated),
        cmocka_unit_test(tuning_refuses_a_faster_form_that_is_wrong),
        cmocka_unit_test(tuning_can_start_from_another_family)};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (!mkdtemp(folder) || setenv("ANYGPU_PROFILES", folder, true) != 0)
        return EXIT_FAILURE;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    clear_folder();
    rmdir(folder);
    return failures != 0;
}
