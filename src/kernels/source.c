#include "kernels/source.h"

#include "kernels/program_text.h"

#include <string.h>

/* The files of templates/, which the build embeds. */
extern const char embedded_math[], embedded_math64[], embedded_sorted[], embedded_parameters[],
    embedded_map[], embedded_reduce[], embedded_contraction[], embedded_matmul[], embedded_window[],
    embedded_conv[], embedded_pool[];

static void define(struct text *source, const char *name, int value) {
    text_append(source, "#define %s %d\n", name, value);
}

static void define_pair(struct text *source, const char *name, const int32_t pair[2]) {
    text_append(source, "#define %s_Y %d\n#define %s_X %d\n", name, pair[0], name, pair[1]);
}

static void write_window(struct text *source, const struct form *form) {
    define(source, "PRIMITIVE", form->primitive);
    define(source, "CONV", PRIMITIVE_CONV);
    define(source, "CONV_INPUT_GRADIENT", PRIMITIVE_CONV_INPUT_GRADIENT);
    define(source, "MAX_POOL", PRIMITIVE_MAX_POOL);
    define(source, "MAX_POOL_GRADIENT", PRIMITIVE_MAX_POOL_GRADIENT);
    define(source, "AVERAGE_POOL", PRIMITIVE_AVERAGE_POOL);
    define(source, "EXCLUDE_PADDING", form->exclude_padding);
    define_pair(source, "SIZE", form->window.size);
    define_pair(source, "STRIDE", form->window.stride);
    define_pair(source, "PADDING", form->window.padding);
    define_pair(source, "DILATION", form->window.dilation);
    text_append(source, "%s%s", embedded_window,
                is_pool(form->primitive) ? embedded_pool : embedded_conv);
}

static void write_contraction(struct text *source, const struct form *form) {
    define(source, "TILE_ROWS", form->tile.rows);
    define(source, "TILE_COLUMNS", form->tile.columns);
    define(source, "TILE_DEPTH", form->tile.depth);
    define(source, "ROW_BLOCKS", form->tile.row_blocks);
    define(source, "COLUMN_BLOCKS", form->tile.column_blocks);
    define(source, "STAGES", form->tile.stages);
    define(source, "LEFT_WIDTH", form->fetches[0].width);
    define(source, "LEFT_ALONG_DEPTH", form->fetches[0].along_depth);
    define(source, "RIGHT_WIDTH", form->fetches[1].width);
    define(source, "RIGHT_ALONG_DEPTH", form->fetches[1].along_depth);
    text_append(source, "%s", embedded_contraction);
}

static void write_reduction(struct text *source, const struct form *form) {
    static const char marker[] = "SPLICE_PASSES";
    const char *splice = strstr(embedded_reduce, marker);
    define(source, "DOWN_COLUMNS", form->down_columns);
    write_scratch_arrays(source, form);
    text_append(source, "%.*s", (int)(splice - embedded_reduce), embedded_reduce);
    write_passes(source, form);
    text_append(source, "%s", splice + strlen(marker));
}

static bool uses_float64(const struct form *form) {
    for (int number = 0; number < form->instruction_count; number++)
        if (form->instructions[number].type == TYPE_F64)
            return true;
    return false;
}

void source_write(struct text *source, const char *prelude, const struct form *form) {
    text_append(source, "%s#define index %s\n", prelude, form->wide ? "u64" : "u32");
    define(source, "WIDE", form->wide);
    define(source, "THREADS", WORKGROUP_THREADS);
    define(source, "WIDTH", form->width);
    define(source, "RANK", form->rank);
    define(source, "OPERAND_COUNT", form->operand_count);
    define(source, "SCALAR_COUNT", form->scalar_count);
    define(source, "ANCHORED", is_anchor(form->primitive));
    text_append(source, "%s%s%s", embedded_math, uses_float64(form) ? embedded_math64 : "",
                embedded_parameters);
    write_scalar_functions(source, form);

    if (form->primitive == PRIMITIVE_REDUCE) {
        write_reduction(source, form);
        return;
    }
    write_finish(source, form);
    if (form->primitive == PRIMITIVE_MAP)
        text_append(source, "%s", embedded_map);
    else if (form->primitive == PRIMITIVE_MATMUL)
        text_append(source, "%s", embedded_matmul);
    else if (is_on_keys(form->primitive))
        text_append(source, "#define MERGING %d\n%s", form->primitive == PRIMITIVE_MERGE,
                    embedded_sorted);
    else
        write_window(source, form);
    if (is_contraction(form->primitive))
        write_contraction(source, form);
}
