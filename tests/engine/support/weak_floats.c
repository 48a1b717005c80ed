#include "weak_floats.h"

#include "harness.h"

#ifdef ANYGPU_WITHOUT_VULKAN

void weaken_floats(struct backend *backend) {
    CHECK(false, "%s is not Vulkan", backend->description);
}

#else

#include "backends/vulkan/vulkan.h"

#include <stdlib.h>
#include <string.h>

/* From the SPIR-V specification. */
enum {
    ID_BOUND = 3,
    HEADER_WORDS = 5,
    OP_EXT_INST_IMPORT = 11,
    OP_EXT_INST = 12,
    OP_TYPE_BOOL = 20,
    OP_TYPE_INT = 21,
    OP_TYPE_FLOAT = 22,
    OP_CONSTANT = 43,
    OP_FUNCTION = 54,
    OP_BITCAST = 124,
    OP_F_ADD = 129,
    OP_F_SUB = 131,
    OP_F_MUL = 133,
    OP_F_DIV = 136,
    OP_SELECT = 169,
    OP_F_LESS = 184,
    OP_BITWISE_AND = 199,
    GLSL_ABS = 4,
    GLSL_FMA = 50,
};
enum { MOST_GROWTH = 20, ONE = 0x3f800000, LEAST_NORMAL = 0x00800000 };

struct rewriter {
    uint32_t *next, next_id;
    uint32_t glsl, boolean, word, real, sign_bit, one, least;
};

static uint32_t new_id(struct rewriter *rewriter) { return rewriter->next_id++; }

#define EMIT(rewriter, opcode, ...)                                                                \
    emit(rewriter, opcode, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}))

/* Returns the second word, which is the result's id. */
static uint32_t emit(struct rewriter *rewriter, uint32_t opcode, const uint32_t *words,
                     size_t bytes) {
    *rewriter->next++ = (uint32_t)(1 + bytes / sizeof *words) << 16 | opcode;
    memcpy(rewriter->next, words, bytes);
    rewriter->next += bytes / sizeof *words;
    return words[1];
}

static uint32_t flushed(struct rewriter *r, uint32_t value, uint32_t id) {
    uint32_t size = EMIT(r, OP_EXT_INST, r->real, new_id(r), r->glsl, GLSL_ABS, value);
    uint32_t tiny = EMIT(r, OP_F_LESS, r->boolean, new_id(r), size, r->least);
    uint32_t bits = EMIT(r, OP_BITCAST, r->word, new_id(r), value);
    uint32_t sign = EMIT(r, OP_BITWISE_AND, r->word, new_id(r), bits, r->sign_bit);
    uint32_t zero = EMIT(r, OP_BITCAST, r->real, new_id(r), sign);
    return EMIT(r, OP_SELECT, r->real, id, tiny, zero, value);
}

static uint32_t weak(struct rewriter *r, uint32_t opcode, uint32_t left, uint32_t right,
                     uint32_t id) {
    return flushed(r, EMIT(r, opcode, r->real, new_id(r), left, right), id);
}

static bool rewrite(struct rewriter *r, const uint32_t *word) {
    uint32_t opcode = word[0] & 0xffff;
    if (word[0] >> 16 < 5 || word[1] != r->real)
        return false;
    if (opcode == OP_F_DIV)
        weak(r, OP_F_MUL, word[3], weak(r, OP_F_DIV, r->one, word[4], new_id(r)), word[2]);
    else if (opcode == OP_F_ADD || opcode == OP_F_SUB || opcode == OP_F_MUL)
        weak(r, opcode, word[3], word[4], word[2]);
    else if (opcode == OP_EXT_INST && word[4] == GLSL_FMA)
        weak(r, OP_F_ADD, weak(r, OP_F_MUL, word[5], word[6], new_id(r)), word[7], word[2]);
    else
        return false;
    return true;
}

static PFN_vkCreateShaderModule create_module;

static VkResult create_weak_module(VkDevice owner, const VkShaderModuleCreateInfo *info,
                                   const VkAllocationCallbacks *allocator, VkShaderModule *module) {
    uint32_t *words = malloc(MOST_GROWTH * info->codeSize);
    if (!words)
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    memcpy(words, info->pCode, HEADER_WORDS * sizeof *words);
    struct rewriter r = {words + HEADER_WORDS, words[ID_BOUND]};
    const uint32_t *end = info->pCode + info->codeSize / sizeof *words;
    for (const uint32_t *word = info->pCode + HEADER_WORDS; word < end; word += word[0] >> 16) {
        uint32_t opcode = word[0] & 0xffff;
        r.glsl = opcode == OP_EXT_INST_IMPORT ? word[1] : r.glsl;
        r.boolean = opcode == OP_TYPE_BOOL ? word[1] : r.boolean;
        r.word = opcode == OP_TYPE_INT && word[2] == 32 ? word[1] : r.word;
        r.real = opcode == OP_TYPE_FLOAT && word[2] == 32 ? word[1] : r.real;
        if (opcode == OP_FUNCTION && r.real && !r.one) {
            r.sign_bit = EMIT(&r, OP_CONSTANT, r.word, new_id(&r), 1u << 31);
            r.one = EMIT(&r, OP_CONSTANT, r.real, new_id(&r), ONE);
            r.least = EMIT(&r, OP_CONSTANT, r.real, new_id(&r), LEAST_NORMAL);
        }
        if (!r.one || !rewrite(&r, word)) {
            memcpy(r.next, word, (word[0] >> 16) * sizeof *word);
            r.next += word[0] >> 16;
        }
    }
    words[ID_BOUND] = r.next_id;
    VkShaderModuleCreateInfo changed = *info;
    changed.pCode = words;
    changed.codeSize = (size_t)(r.next - words) * sizeof *words;
    VkResult result = create_module(owner, &changed, allocator, module);
    free(words);
    return result;
}

void weaken_floats(struct backend *backend) {
    struct vulkan *vulkan = (struct vulkan *)backend;
    create_module = vulkan->CreateShaderModule;
    vulkan->CreateShaderModule = create_weak_module;
}

#endif
