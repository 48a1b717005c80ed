/* Edits glslang's SPIR-V, for two things that GLSL cannot say.
 *
 * No float arithmetic may be fused or reordered. GLSL's `precise` says that of one variable at a
 * time, and does not reach into the functions that compute it.
 *
 * And glslang learned KHR's cooperative matrices in version 13, and bfloat16 in 15.3, which most
 * distributions lack. The prelude declares their instructions itself, but not their types. So it
 * borrows NVIDIA's older matrices of float16, and these are turned into the types that it means. */
#include "backends/vulkan/vulkan.h"

#include <stdlib.h>
#include <string.h>

/* From the SPIR-V specification. */
enum {
    ID_BOUND = 3, /* its place in the header */
    HEADER_WORDS = 5,
    OP_EXTENSION = 10,
    OP_EXT_INST = 12,
    OP_CAPABILITY = 17,
    OP_TYPE_FLOAT = 22,
    OP_CONSTANT = 43,
    OP_DECORATE = 71,
    OP_F_ADD = 129,
    OP_F_SUB = 131,
    OP_F_MUL = 133,
    OP_F_DIV = 136,
    OP_TYPE_MATRIX_KHR = 4456,
    OP_TYPE_MATRIX_NV = 5358,
    GLSL_FMA = 50,
    DECORATION_NO_CONTRACTION = 42,
    CAPABILITY_BFLOAT16_TYPE = 5116,
    CAPABILITY_MATRIX_NV = 5357,
    ENCODING_BFLOAT16 = 0,
};

struct edit {
    const uint32_t *start, *end; /* of the instructions */
    ARRAY(uint32_t) words;
    bool failed;
    uint32_t next_id;
    bool has_bfloat16, is_decorated;
};

static uint32_t opcode_of(const uint32_t *instruction) { return instruction[0] & 0xffff; }
static int length_of(const uint32_t *instruction) { return (int)(instruction[0] >> 16); }

#define FOR_EACH_INSTRUCTION(name, edit)                                                           \
    for (const uint32_t *name = (edit)->start; /* NOLINT(bugprone-macro-parentheses) */            \
         (name) < (edit)->end; (name) += length_of(name))

static void put(struct edit *edit, const uint32_t *words, int count) {
    edit->failed |= !ARRAY_RESERVE(&edit->words, count);
    if (edit->failed)
        return;
    memcpy(edit->words.items + edit->words.count, words, (size_t)count * sizeof *words);
    edit->words.count += count;
}

#define WORD_COUNT(...) (int)(sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))
#define EMIT(edit, opcode, ...)                                                                    \
    put(edit, (uint32_t[]){(1 + WORD_COUNT(__VA_ARGS__)) << 16 | (opcode), __VA_ARGS__},           \
        1 + WORD_COUNT(__VA_ARGS__))

static void forbid_contraction(struct edit *edit) {
    FOR_EACH_INSTRUCTION (instruction, edit) {
        uint32_t opcode = opcode_of(instruction);
        if (opcode == OP_F_ADD || opcode == OP_F_SUB || opcode == OP_F_MUL || opcode == OP_F_DIV ||
            (opcode == OP_EXT_INST && instruction[4] == GLSL_FMA))
            EMIT(edit, OP_DECORATE, instruction[2], DECORATION_NO_CONTRACTION);
    }
    edit->is_decorated = true;
}

/* The borrowed type is: id, component, scope, rows, columns. It has no place for the matrix's use,
 * so its scope holds that, plus one. */
static void retype_matrix(struct edit *edit, const uint32_t *borrowed) {
    FOR_EACH_INSTRUCTION (constant, edit) {
        if (opcode_of(constant) == OP_CONSTANT && constant[2] == borrowed[3]) {
            uint32_t scope = edit->next_id++, use = edit->next_id++;
            EMIT(edit, OP_CONSTANT, constant[1], scope, SCOPE_SUBGROUP);
            EMIT(edit, OP_CONSTANT, constant[1], use, constant[3] - 1);
            EMIT(edit, OP_TYPE_MATRIX_KHR, borrowed[1], borrowed[2], scope, borrowed[4],
                 borrowed[5], use);
            return;
        }
    }
}

static bool asks_for_borrowed_types(const uint32_t *instruction) {
    return (opcode_of(instruction) == OP_CAPABILITY && instruction[1] == CAPABILITY_MATRIX_NV) ||
           (opcode_of(instruction) == OP_EXTENSION &&
            strcmp((const char *)(instruction + 1), "SPV_NV_cooperative_matrix") == 0);
}

static void edit_instruction(struct edit *edit, const uint32_t *instruction) {
    uint32_t opcode = opcode_of(instruction);
    edit->has_bfloat16 |= opcode == OP_CAPABILITY && instruction[1] == CAPABILITY_BFLOAT16_TYPE;
    if (opcode == OP_DECORATE && !edit->is_decorated)
        forbid_contraction(edit);
    if (opcode == OP_TYPE_MATRIX_NV)
        retype_matrix(edit, instruction);
    else if (opcode == OP_TYPE_FLOAT && instruction[2] == 16 && edit->has_bfloat16)
        EMIT(edit, OP_TYPE_FLOAT, instruction[1], 16, ENCODING_BFLOAT16);
    else if (!asks_for_borrowed_types(instruction))
        put(edit, instruction, length_of(instruction));
}

ag_status spirv_edit(const uint32_t *words, size_t count, struct spirv *edited) {
    struct edit edit = {words + HEADER_WORDS, words + count, .next_id = words[ID_BOUND]};
    put(&edit, words, HEADER_WORDS);
    FOR_EACH_INSTRUCTION (instruction, &edit)
        edit_instruction(&edit, instruction);
    if (edit.failed) {
        free(edit.words.items);
        return FAIL_HOST_MEMORY();
    }
    edit.words.items[ID_BOUND] = edit.next_id;
    edited->words = edit.words.items;
    edited->bytes = (size_t)edit.words.count * sizeof *words;
    return AG_OK;
}
