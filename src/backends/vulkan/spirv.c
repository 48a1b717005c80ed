#include "backends/vulkan/vulkan.h"

#include "base/disk_cache.h"
#include "base/text.h"

#include <glslang/Include/glslang_c_interface.h>
#include <glslang/build_info.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* From the SPIR-V specification. */
enum {
    HEADER_WORDS = 5,
    OP_EXT_INST = 12,
    OP_DECORATE = 71,
    OP_F_ADD = 129,
    OP_F_SUB = 131,
    OP_F_MUL = 133,
    OP_F_DIV = 136,
    GLSL_FMA = 50,
    DECORATION_NO_CONTRACTION = 42,
    DECORATION_WORDS = 3,
};

static bool is_float_arithmetic(const uint32_t *instruction) {
    uint32_t opcode = instruction[0] & 0xffff;
    return opcode == OP_F_ADD || opcode == OP_F_SUB || opcode == OP_F_MUL || opcode == OP_F_DIV ||
           (opcode == OP_EXT_INST && instruction[4] == GLSL_FMA);
}

/* Forbids the driver to fuse or reorder any float arithmetic. GLSL's `precise` can say that only
 * of one variable at a time, and does not reach into the functions that compute it. */
static ag_status copy_without_contraction(const uint32_t *words, size_t count,
                                          struct spirv *spirv) {
    size_t marked = 0, first_decoration = 0;
    for (size_t at = HEADER_WORDS; at < count; at += words[at] >> 16) {
        marked += is_float_arithmetic(words + at);
        if (!first_decoration && (words[at] & 0xffff) == OP_DECORATE)
            first_decoration = at;
    }
    spirv->bytes = (count + marked * DECORATION_WORDS) * sizeof *words;
    uint32_t *next = spirv->words = malloc(spirv->bytes);
    if (!next)
        return FAIL_HOST_MEMORY();
    memcpy(next, words, first_decoration * sizeof *words);
    next += first_decoration;
    for (size_t at = HEADER_WORDS; at < count; at += words[at] >> 16) {
        if (is_float_arithmetic(words + at)) {
            *next++ = DECORATION_WORDS << 16 | OP_DECORATE;
            *next++ = words[at + 2];
            *next++ = DECORATION_NO_CONTRACTION;
        }
    }
    memcpy(next, words + first_decoration, (count - first_decoration) * sizeof *words);
    return AG_OK;
}

static ag_status reject(struct text *log, const char *complaints) {
    text_append(log, "%s", complaints);
    return FAIL(AG_DEVICE_FAILURE, "glslang: %.*s", (int)strcspn(complaints, "\n"), complaints);
}

capability_set spirv_matrix_units(void) {
    enum { VERSION = GLSLANG_VERSION_MAJOR * 100 + GLSLANG_VERSION_MINOR };
    return VERSION >= 1503 ? MATRIX_UNITS : VERSION >= 1300 ? CAN(FLOAT16_TILES) : 0;
}

static void start_glslang(void) { glslang_initialize_process(); }

static ag_status compile(const char *source, struct text *log, struct spirv *spirv) {
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_glslang);

    /* Only the limits that a compute shader can meet. The driver enforces the real ones. */
    static const glslang_resource_t resources = {
        .max_compute_work_group_size_x = WORKGROUP_THREADS,
        .max_compute_work_group_size_y = 1,
        .max_compute_work_group_size_z = 1,
        .max_draw_buffers = 1,
        .limits = {true, true, true, true, true, true, true, true, true}};
    glslang_input_t input = {.language = GLSLANG_SOURCE_GLSL,
                             .stage = GLSLANG_STAGE_COMPUTE,
                             .client = GLSLANG_CLIENT_VULKAN,
                             .client_version = GLSLANG_TARGET_VULKAN_1_2,
                             .target_language = GLSLANG_TARGET_SPV,
                             .target_language_version = GLSLANG_TARGET_SPV_1_5,
                             .code = source,
                             .default_version = 450,
                             .default_profile = GLSLANG_NO_PROFILE,
                             .resource = &resources};
    glslang_shader_t *shader = glslang_shader_create(&input);
    glslang_program_t *program = glslang_program_create();
    glslang_program_add_shader(program, shader);

    ag_status status;
    if (!glslang_shader_preprocess(shader, &input) || !glslang_shader_parse(shader, &input)) {
        status = reject(log, glslang_shader_get_info_log(shader));
    } else if (!glslang_program_link(program, GLSLANG_MSG_DEFAULT_BIT)) {
        status = reject(log, glslang_program_get_info_log(program));
    } else {
        glslang_program_SPIRV_generate(program, GLSLANG_STAGE_COMPUTE);
        status = copy_without_contraction(glslang_program_SPIRV_get_ptr(program),
                                          glslang_program_SPIRV_get_size(program), spirv);
    }
    glslang_program_delete(program);
    glslang_shader_delete(shader);
    return status;
}

ag_status spirv_from_source(const char *source, const char *driver, struct text *log,
                            struct spirv *spirv) {
    struct text key = {0};
    text_append(&key, "anygpu %s, %s, glslang %d.%d.%d\n%s", ANYGPU_VERSION, driver,
                GLSLANG_VERSION_MAJOR, GLSLANG_VERSION_MINOR, GLSLANG_VERSION_PATCH, source);
    if (key.failed)
        return FAIL_HOST_MEMORY();
    spirv->words = disk_cache_load(key.characters.items, &spirv->bytes);
    spirv->from_disk = spirv->words != NULL;
    ag_status status = spirv->from_disk ? AG_OK : compile(source, log, spirv);
    if (status == AG_OK && !spirv->from_disk)
        disk_cache_store(key.characters.items, spirv->words, spirv->bytes);
    text_free(&key);
    return status;
}
