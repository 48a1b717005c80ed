#include "backends/vulkan/vulkan.h"

#include "base/disk_cache.h"
#include "base/text.h"

#include <glslang/Include/glslang_c_interface.h>
#include <glslang/build_info.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static ag_status reject(struct text *log, const char *complaints) {
    text_append(log, "%s", complaints);
    return FAIL(AG_DEVICE_FAILURE, "glslang: %.*s", (int)strcspn(complaints, "\n"), complaints);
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
        status = spirv_edit(glslang_program_SPIRV_get_ptr(program),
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
