#include "pipelines.h"

#include "clang.h"
#include "inspection.h"
#include "threads.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { OLDEST_LANGUAGE = 0x20003, INTERNAL_ERROR = 2, COMPILE_FAILURE = 3 };

/* Most kernels run once on a few elements. One is optimized when it has run for about as long as
 * optimizing takes. */
static const double SECONDS_BEFORE_OPTIMIZING = 0.15;

struct options {
    struct object object;
    bool initialized, fast_math;
    NSUInteger language;
};

struct library {
    struct object object;
    struct device *device;
    struct code code;
};

struct function {
    struct object object;
    struct library *library;
};

static struct options *allocate_options(void) {
    return create(&options_class, sizeof(struct options));
}

static struct options *initialize_options(struct options *options) {
    options->initialized = options->fast_math = true;
    return options;
}

static void set_fast_math(struct options *options, SEL selector, BOOL enabled) {
    REQUIRE(options->initialized && (enabled == 0 || enabled == 1), "%s was misused", selector);
    options->fast_math = enabled;
}

static void set_language(struct options *options, SEL selector, NSUInteger version) {
    REQUIRE(version >= OLDEST_LANGUAGE && version <= this_machine()->newest_language,
            "%s this macOS has no language version %#lx with 64-bit integers", selector, version);
    options->language = version;
}

static const struct method options_methods[] = {METHOD("init", "@", initialize_options),
                                                METHOD("setFastMathEnabled:", "vc", set_fast_math),
                                                METHOD("setLanguageVersion:", "vQ", set_language),
                                                {0}};
const struct class options_factory = {
    "MTLCompileOptions", (const struct method[]){METHOD("alloc", "@", allocate_options), {0}}};
const struct class options_class = {"MTLCompileOptions", options_methods, .short_lived = true};

static void *refuse(struct error **error, NSInteger code, const char *description) {
    if (error)
        *error = error_of(code, description);
    return NULL;
}

/* Gives NULL or the compiler's log. Each version of the language includes the one before, so Macs
 * share the compiled kernels that the oldest accepts. */
static char *compile(struct code *code, bool optimized) {
    char *log;
    code->handle = compile_with_clang(code->source, code->name, OLDEST_LANGUAGE, optimized, &log);
    if (log) {
        free(log);
        code->handle =
            compile_with_clang(code->source, code->name, code->language, optimized, &log);
    }
    code->run = log ? NULL : (void (*)(struct launch *))dlsym(code->handle, "run_thread");
    return log;
}

static void free_code(struct code *code) {
    if (code->handle)
        dlclose(code->handle);
    free(code->source);
}

struct library *new_library(struct device *device, SEL selector, void *source, void *options,
                            struct error **error) {
    const struct options *chosen = expect(options, &options_class);
    REQUIRE(chosen->language, "%s the language version is left to the program's SDK", selector);
    REQUIRE(!chosen->fast_math, "%s fast math is left on", selector);
    struct code code = {strdup(((struct string *)expect(source, &string_class))->text),
                        .language = (unsigned)chosen->language};
    const char *entry = code.source ? strstr(code.source, "kernel void ") : NULL;
    REQUIRE(entry && sscanf(entry, "kernel void %63[a-z0-9_]", code.name) == 1 &&
                strcmp(code.name, "main") != 0,
            "the source has no kernel, or calls it main");
    char *log = compile(&code, false);
    if (log) {
        refuse(error, COMPILE_FAILURE, log);
        free(log);
        free_code(&code);
        return NULL;
    }
    struct library *library = create(&library_class, sizeof *library);
    library->device = retain(device);
    library->code = code;
    return library;
}

static struct function *new_function(struct library *library, SEL selector, void *name) {
    const char *wanted = ((struct string *)expect(name, &string_class))->text;
    REQUIRE(strcmp(wanted, library->code.name) == 0, "%s there is no %s", selector, wanted);
    struct function *function = create(&function_class, sizeof *function);
    function->library = retain(library);
    return function;
}

static void destroy_library(void *object) {
    struct library *library = object;
    free_code(&library->code);
    release(library->device);
}

static void destroy_function(void *function) { release(((struct function *)function)->library); }

const struct class library_class = {
    "MTLLibrary", (const struct method[]){METHOD("newFunctionWithName:", "@@", new_function), {0}},
    destroy_library, .short_lived = true};
const struct class function_class = {"MTLFunction", (const struct method[]){{0}}, destroy_function,
                                     .short_lived = true};

/* The header's functions leave a symbol in each kernel that calls them. */
static const char *reason_to_refuse(const struct device *device, const struct code *code) {
    const char *refused_text = getenv("METAL_DOUBLE_REFUSE");
    if (has_fault(REFUSED_KERNELS) ||
        (refused_text && *refused_text && strstr(code->source, refused_text)))
        return "Compiler encountered an internal error";
    if (!device->model->apple7 && dlsym(code->handle, "uses_simd_groups"))
        return "This GPU has no SIMD-group functions";
    return NULL;
}

static bool is_miscompiled(const char *source) {
    const char *lines = getenv("METAL_DOUBLE_MISCOMPILE");
    bool has_all = lines && *lines;
    for (size_t length; has_all && *lines; lines += length) {
        length = strcspn(lines, "\n");
        length += lines[length] == '\n';
        has_all = memmem(source, strlen(source), lines, length);
    }
    return has_all || has_fault(WRONG_KERNELS);
}

static atomic_int throttled_compiles;

EXPORTED int metal_double_throttled_compiles(void) { return throttled_compiles; }

struct pipeline *new_pipeline(struct device *device, SEL selector, void *function,
                              struct error **error) {
    const struct library *library = ((struct function *)expect(function, &function_class))->library;
    REQUIRE(library->device == device, "%s the function is another device's", selector);
    const char *reason = reason_to_refuse(device, &library->code);
    if (reason)
        return refuse(error, INTERNAL_ERROR, reason);

    struct pipeline *pipeline = create(&pipeline_class, sizeof *pipeline);
    pipeline->device = retain(device);
    throttled_compiles += !device->compiles_on_all_cores;
    pipeline->is_miscompiled = is_miscompiled(library->code.source);
    pipeline->code = library->code;
    pipeline->code.source = strdup(library->code.source);
    REQUIRE(pipeline->code.source && !compile(&pipeline->code, false), "a kernel has vanished");
    pipeline->synchronizes = dlsym(pipeline->code.handle, "uses_barriers") ||
                             dlsym(pipeline->code.handle, "uses_simd_groups");
    ((void (*)(struct reflection *))dlsym(pipeline->code.handle, "reflect"))(&pipeline->reflection);
    if (has_fault(SMALL_THREADGROUPS))
        pipeline->reflection.most_threads = 128;
    return pipeline;
}

static NSUInteger most_threads(struct pipeline *pipeline) {
    return pipeline->reflection.most_threads;
}

static NSUInteger simd_width(struct pipeline *pipeline) {
    return pipeline->device->model->simd_width;
}

static void destroy_pipeline(void *object) {
    struct pipeline *pipeline = object;
    free_code(&pipeline->code);
    release(pipeline->device);
}

static const struct method pipeline_methods[] = {
    METHOD("maxTotalThreadsPerThreadgroup", "Q", most_threads),
    METHOD("threadExecutionWidth", "Q", simd_width),
    {0}};
const struct class pipeline_class = {"MTLComputePipelineState", pipeline_methods, destroy_pipeline};

static double seconds_worked(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

static void optimize(struct pipeline *pipeline) {
    dlclose(pipeline->code.handle);
    const char *log = compile(&pipeline->code, true);
    REQUIRE(!log, "%s", log);
    pipeline->optimized = true;
}

void run_pipeline(struct pipeline *pipeline, struct launch *launch) {
    launch->simd_width = pipeline->device->model->simd_width;
    launch->loses_first_thread = pipeline->is_miscompiled;
    uint64_t plane = (uint64_t)launch->groups[0] * launch->groups[1];
    for (uint64_t group = 0; group < plane * launch->groups[2]; group++) {
        launch->group[0] = (unsigned)(group % launch->groups[0]);
        launch->group[1] = (unsigned)(group % plane / launch->groups[0]);
        launch->group[2] = (unsigned)(group / plane);
        if (!pipeline->optimized && pipeline->seconds_run > SECONDS_BEFORE_OPTIMIZING)
            optimize(pipeline);
        double start = pipeline->optimized ? 0 : seconds_worked();
        run_threadgroup(pipeline->code.run, launch, pipeline->synchronizes);
        if (!pipeline->optimized)
            pipeline->seconds_run += seconds_worked() - start;
    }
}
