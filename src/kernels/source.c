#include "kernels/source.h"

#include "base/arithmetic.h"
#include "ir/attention.h"
#include "ir/routine.h"
#include "kernels/parameters.h"
#include "kernels/program_text.h"

#include <string.h>

/* The files of templates/, which the build embeds.
 * NOLINTBEGIN(readability-redundant-declaration): primitives share templates */
extern const char embedded_anchor[], embedded_attention_blocks[], embedded_attention_rows[],
    embedded_attention_units[], embedded_blocks[], embedded_bundle_units[], embedded_bundles[],
    embedded_sharers[], embedded_contraction[], embedded_depthwise[], embedded_depthwise_channels[],
    embedded_elements[], embedded_formats[], embedded_math[], embedded_math64[],
    embedded_matrix_units[], embedded_numbers[], embedded_packed[], embedded_parameters[],
    embedded_routine[], embedded_vector[], embedded_window[], embedded_winograd[];
#define PRIMITIVE(name, kind, opaque_inputs, axes, result, template)                               \
    extern const char embedded_##template[];
#include "ir/primitives.def"
/* NOLINTEND(readability-redundant-declaration) */

static const char *template_of(const struct form *form) {
    static const char *const templates[] = {
#define PRIMITIVE(name, kind, opaque_inputs, axes, result, template)                               \
    [PRIMITIVE_##name] = embedded_##template,
#include "ir/primitives.def"
    };
    return templates[form->primitive];
}

static void define(struct text *source, const char *name, int value) {
    text_append(source, "#define %s %d\n", name, value);
}

static void define_axes(struct text *source, const char *name, const int32_t values[3]) {
    for (int axis = 0; axis < 3; axis++)
        text_append(source, "#define %s_%c %d\n", name, "YXZ"[axis], values[axis]);
}

/* Writes a template, with what `write` writes in place of its `marker`. */
static void splice(struct text *source, const char *template, const char *marker,
                   void (*write)(struct text *, const struct form *), const struct form *form) {
    const char *place = strstr(template, marker);
    text_append(source, "%.*s\n", (int)(place - template), template);
    write(source, form);
    text_append(source, "%s", place + strlen(marker));
}

static void write_window(struct text *source, const struct form *form) {
    define(source, "EXCLUDE_PADDING", form->exclude_padding);
    define_axes(source, "SIZE", form->window.size);
    define_axes(source, "STRIDE", form->window.stride);
    define_axes(source, "PADDING", form->window.padding);
    define_axes(source, "DILATION", form->window.dilation);
    text_append(source, "%s", embedded_window);
}

static void define_tile(struct text *source, const struct tile_shape *tile) {
    define(source, "TILE_ROWS", tile->rows);
    define(source, "TILE_COLUMNS", tile->columns);
    define(source, "TILE_DEPTH", tile->depth);
    define(source, "ROW_BLOCKS", tile->row_blocks);
    define(source, "COLUMN_BLOCKS", tile->column_blocks);
    define(source, "DEPTHS_AT_ONCE", tile->depths_at_once);
}

static void define_fetch(struct text *source, const char *side, const struct fetch_form *fetch) {
    text_append(source, "#define %s_RUN %d\n#define %s_LANES %d\n", side,
                (int)larger(fetch->run, 1), side, (int)larger(fetch->lanes, 1));
    text_append(source, "#define %s_IS_VECTOR %d\n#define %s_ALONG_DEPTH %d\n", side, fetch->vector,
                side, fetch->along_depth);
    text_append(source, "#define %s_IN_PAIRS %d\n", side, fetch->in_pairs);
}

static void define_contraction(struct text *source, const struct form *form) {
    const struct window *window = &form->window;
    int64_t phases = (int64_t)window->stride[0] * window->stride[1] * window->stride[2];
    define_tile(source, &form->tile);
    define_fetch(source, "LEFT", &form->fetches[0]);
    define_fetch(source, "RIGHT", &form->fetches[1]);
    define(source, "SWAPPED", form->swapped);
    define(source, "WINOGRAD", form->method == BY_WINOGRAD);
    define(source, "SIBLINGS",
           form->primitive == PRIMITIVE_CONV_INPUT_GRADIENT && phases <= INT32_MAX ? (int)phases
                                                                                   : 1);
    if (kind_of(form->primitive) == KIND_CONV) {
        define(source, "FIRST_AXIS", form->first_axis);
        define(source, "CHANNELS_LAST", form->channels_last);
        define_axes(
            source, "PERIOD",
            (int32_t[]){tap_period(window, 0), tap_period(window, 1), tap_period(window, 2)});
    }
}

static void write_sharers(struct text *source, const struct form *form) {
    (void)form;
    text_append(source, "%s", embedded_sharers);
}

static void write_contraction(struct text *source, const struct form *form) {
    static const char *const methods[] = {
        [BY_BLOCKS] = embedded_blocks,    [BY_MATRIX_UNITS] = embedded_matrix_units,
        [BY_VECTORS] = embedded_vector,   [BY_WINOGRAD] = embedded_blocks,
        [BY_DOTS] = embedded_blocks,      [BY_ELEMENTS] = embedded_elements,
        [BY_PLANES] = embedded_depthwise, [BY_CHANNELS] = embedded_depthwise_channels,
        [BY_BUNDLES] = embedded_bundles,  [BY_BUNDLE_UNITS] = embedded_bundle_units};
    define_contraction(source, form);
    text_append(source, "%s%s%s", template_of(form), embedded_contraction,
                form->method == BY_WINOGRAD ? embedded_winograd : "");
    if (form->method == BY_VECTORS || form->method == BY_BUNDLES)
        splice(source, methods[form->method], "SPLICE_SHARERS", write_sharers, form);
    else
        text_append(source, "%s", methods[form->method]);
}

static void write_input_loads(struct text *source, const struct form *form) {
    define(source, "INPUTS_ARE_NARROW", is_narrow_float(form->dtype));
    const struct dtype_row *row = &dtypes[form->dtype];
    if (is_narrow_float(form->dtype)) {
        text_append(source, "FUNCTION f32 decode_input(i32 a) { return %s; }\n",
                    functions[row->decoder].integer);
        text_append(source, "FUNCTION f32 round_as_input(f32 a) { return %s; }\n",
                    functions[row->rounding].real);
        text_append(source, "FUNCTION i32 encode_as_input(f32 a) { return i32(%s); }\n",
                    functions[row->encoder].real);
    }
    ag_dtype stored = dtype_is_float(form->dtype) ? row->stored_as : AG_FLOAT32;
    text_append(source, "#define STORED(access) access##_%s\n", dtypes[stored].name);
    define(source, "INPUT_BYTES", dtypes[stored].size);
    text_append(source, "%s", embedded_anchor);
}

static void write_formats(struct text *source, const struct form *form) {
    (void)form;
    text_append(source, "%s", embedded_formats);
}

static void write_packed_loads(struct text *source, const struct form *form) {
    const struct format_row *format = &formats[form->format];
    int bytes = packed_operand(form->primitive);
    define(source, "BUNDLE", takes_long_bundles(form->method) ? LONG_BUNDLE : SHORT_BUNDLE);
    define(source, "PACKED_BYTES", bytes);
    define(source, "SCALE_OPERANDS", form->scale_operands);
    define(source, "SCALE_BYTES", dtypes[form->operands[bytes + WEIGHT_SCALES].dtype].size);
    define(source, "NESTED_GROUP", NESTED_GROUP);
    define(source, "HAS_OFFSETS", has_offsets(format->scales));
    define(source, "CODES_ARE_BYTES", format->codes == BYTES);
    define(source, "IS_HIGH_FIRST", is_high_first(format->codes));
    define(source, "IS_TABLED", format->codes >= TABLED_HIGH_FIRST);
    text_append(source, "#define READ_BUNDLE %s\n#define CODE_VALUE %s\n", format->reader,
                format->code_value);
    splice(source, embedded_packed, "SPLICE_FORMATS", write_formats, form);
}

static void write_attention(struct text *source, const struct form *form) {
    struct attention_operands operands = attention_operands(form->primitive, form->features);
    const struct {
        const char *name;
        int value;
    } settings[] = {
        {"QUERY", QUERY},
        {"KEY", KEY},
        {"VALUE", VALUE},
        {"BIAS", operands.bias},
        {"SEEDS", operands.seeds},
        {"SPANS", operands.spans},
        {"GRADIENT", operands.gradient},
        {"MEANS", operands.means},
        {"STATISTICS", operands.statistics},
        {"RESULT", operands.result},
        {"BACKWARD", form->primitive != PRIMITIVE_ATTENTION},
        {"OWNS_KEYS", form->primitive == PRIMITIVE_ATTENTION_KEY_GRADIENTS},
        {"CAUSAL", (form->features & ATTENTION_CAUSAL) != 0},
        {"KEEPS_SCORES", (form->features & ATTENTION_KEEPS_SCORES) != 0},
        {"SPANNED", operands.spans >= 0},
        {"DROPS", operands.seeds >= 0},
        {"BIASED", operands.bias >= 0},
        {"BIAS_IS_WIDE", operands.bias >= 0 && form->operands[operands.bias].dtype == AG_FLOAT32},
        {"MAY_SPLIT", (form->features & ATTENTION_MAY_SPLIT) != 0},
        {"HEAD_WIDTH", form->head_width},
        {"VALUE_WIDTH", form->value_width},
        {"IS_VECTOR", form->fetches[0].vector},
    };
    for (int i = 0; i < LENGTH(settings); i++)
        define(source, settings[i].name, settings[i].value);
    define_tile(source, &form->tile);
    write_input_loads(source, form);
    text_append(source, "%s%s", template_of(form),
                form->method == BY_MATRIX_UNITS ? embedded_attention_units
                : form->method == BY_VECTORS    ? embedded_attention_rows
                                                : embedded_attention_blocks);
}

static void define_combination(struct text *source, const struct form *form) {
    text_append(source, "#define COMBINED %s_of_%s\n", functions[form->function].name,
                type_names[combined_type(form)]);
}

static void write_scan(struct text *source, const struct form *form) {
    enum type type = combined_type(form);
    const char *total = dtypes[type_dtype(type)].name;
    define_combination(source, form);
    text_append(source, "#define total %s\n", type_names[type]);
    text_append(source, "#define LOAD_TOTAL load_%s\n#define STORE_TOTAL store_%s\n", total, total);
}

static void write_term_load(struct text *source, const struct form *form) {
    text_append(source, "#define term_type %s\n", type_names[dtypes[form->dtype].type]);
    if (dtype_is_float(form->dtype))
        text_append(source, "#define LOAD_TERM load_input\n");
    else
        text_append(source,
                    "#define LOAD_TERM(operand, offset) load_%s(OPERAND(operand), offset)\n",
                    dtypes[form->dtype].name);
}

static void write_routine(struct text *source, const struct form *form) {
    define(source, "TEAM", form->team);
    define(source, "SIZE", form->size);
    define(source, "INPUT_COUNT", form->input_count);
    define(source, "IS_COMPLEX", form->features & ROUTINE_COMPLEX);
    define(source, "IS_DOUBLE", form->dtype == AG_FLOAT64);
#define FEATURE(name, bit) define(source, "HAS_" #name, form->features &(bit));
    ROUTINE_FEATURES(FEATURE)
    write_input_loads(source, form);
    text_append(source, "%s", embedded_routine);
    if (form->primitive == PRIMITIVE_SCAN)
        write_scan(source, form);
    if (form->primitive == PRIMITIVE_SCAN || form->primitive == PRIMITIVE_SEARCH)
        write_term_load(source, form);
    else if (dtype_is_float(form->dtype))
        text_append(source, "%s", embedded_numbers);
    text_append(source, "%s", template_of(form));
}

static void write_segment_operands(struct text *source, const struct form *form) {
    bool is_weighted = form->features & SEGMENTS_WEIGHTED;
    define_combination(source, form);
    text_append(source, "#define NEUTRAL float_from_bits(%#xu)\n",
                (unsigned)reduction_identity(form->function, TYPE_F32).i32);
    define(source, "SEGMENT_SOURCES", SEGMENT_SOURCES);
    define(source, "SEGMENT_TERMS", SEGMENT_TERMS);
    define(source, "SEGMENT_STARTS", SEGMENT_STARTS);
    define(source, "SEGMENT_ENDS", SEGMENT_ENDS);
    define(source, "SEGMENT_WEIGHTS", SEGMENT_WEIGHTS);
    define(source, "SEGMENT_CHUNKS", form->input_count - 1);
    define(source, "IS_WEIGHTED", is_weighted);
    define(source, "IS_CARRIED", form->features & SEGMENTS_CARRIED);
    define(source, "HAS_CHUNKS", form->input_count > SEGMENT_WEIGHTS + is_weighted);
}

static void write_anchor(struct text *source, const struct form *form) {
    define(source, "TURN_STEP", form->tile.columns / form->turns);
    text_append(source, "#define EACH_TURN(X)");
    for (int turn = 0; turn < form->turns; turn++)
        text_append(source, " X(%d)", turn);
    text_append(source, "\n");
    write_input_loads(source, form);
    if (reads_packed(form->primitive))
        write_packed_loads(source, form);
    if (form->primitive == PRIMITIVE_SUM_SEGMENTS)
        write_segment_operands(source, form);
    write_finish(source, form);
    if (form->window.size[0])
        write_window(source, form);
    if (is_contraction(form->primitive))
        write_contraction(source, form);
    else
        text_append(source, "%s", template_of(form));
}

static void write_reduction(struct text *source, const struct form *form) {
    define(source, "DOWN_COLUMNS", form->down_columns);
    define(source, "SPAN", form->span);
    define(source, "RESIDENT", form->resident);
    define(source, "SURE_TURNS", form->sure_turns);
    splice(source, template_of(form), "SPLICE_PASSES", write_passes, form);
}

static void write_kernel(struct text *source, const struct form *form) {
    text_append(source, "%s%s%s", embedded_parameters, embedded_math,
                form->capabilities & CAN(FLOAT64) ? embedded_math64 : "");
    write_scalar_functions(source, form);
    switch (kind_of(form->primitive)) {
    case KIND_TRANSFER:
        break;
    case KIND_MAP:
        define(source, "CROSSED", form->crossed);
        splice(source, template_of(form), "SPLICE_FINISH", write_finish, form);
        break;
    case KIND_REDUCTION:
        write_reduction(source, form);
        break;
    case KIND_ATTENTION:
        write_attention(source, form);
        break;
    case KIND_ROUTINE:
        write_routine(source, form);
        break;
    case KIND_MATMUL:
    case KIND_CONV:
    case KIND_POOL:
    case KIND_POINT:
        write_anchor(source, form);
        break;
    }
}

static bool shares_memory(const struct form *form) {
    if (is_routine(form->primitive))
        return form->team > 1;
    if (!is_contraction(form->primitive))
        return is_attention(form->primitive) || form->primitive == PRIMITIVE_REDUCE ||
               reads_packed(form->primitive);
    return form->method == BY_PLANES ? form->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT
                                     : form->method != BY_ELEMENTS && form->method != BY_CHANNELS;
}

/* The settings that a prelude and every template may rely on. */
static void write_settings(struct text *source, const struct gpu_limits *limits,
                           const struct form *form) {
#define CAPABILITY(constant, name)                                                                 \
    define(source, "USES_" #constant, (form->capabilities & CAN(constant)) != 0);
#include "ir/capabilities.def"
#define PRIMITIVE(name, ...) define(source, "IS_" #name, form->primitive == PRIMITIVE_##name);
#include "ir/primitives.def"
    if (form->capabilities & (CAN(SUBGROUPS) | MATRIX_UNITS))
        define(source, "SUBGROUP", limits->subgroup);
    define(source, "ON_MATRIX_UNITS", (form->capabilities & MATRIX_UNITS) != 0);
    if (form->capabilities & MATRIX_UNITS) {
        define(source, "MATRIX_ROWS", limits->matrix.rows);
        define(source, "MATRIX_COLUMNS", limits->matrix.columns);
        define(source, "MATRIX_DEPTH", limits->matrix.depth);
        define(source, "ITEM_LAYOUT", limits->item_layout);
    }
    text_append(source, "#define index %s\n#define FOR_EACH_OPERAND(X)",
                form->wide ? "u64" : "u32");
    for (int i = 0; i < form->operand_count; i++)
        text_append(source, " X(%d)", i);
    text_append(source, "\n");
    define(source, "BLOCKS", parameters_per_launch(form));
    define(source, "WIDE", form->wide);
    define(source, "BYTE_OFFSETS",
           limits->profile->byte_offsets && limits->has_small_buffers && !form->wide);
    define(source, "PREDICATED_LOADS", limits->profile->predicated_loads);
    define(source, "THREADS", form->threads);
    define(source, "WIDTH", form->width);
    define(source, "TURNS", form->turns);
    define(source, "RANK", form->rank);
    define(source, "OPERAND_COUNT", form->operand_count);
    define(source, "SCALAR_COUNT", form->scalar_count);
    define(source, "ANCHORED", is_anchor(form->primitive));
    define(source, "CONVOLVES", kind_of(form->primitive) == KIND_CONV);
    define(source, "READS_PACKED", reads_packed(form->primitive));
    define(source, "SHAPE_RANK", shape_rank(form));
    define(source, "RESIDENTS", form->residents);
    define(source, "ATTENDS", is_attention(form->primitive));
    define(source, "STANDS_ALONE", stands_alone(form->primitive));
    define(source, "SHARES_MEMORY", shares_memory(form));
}

void source_write(struct text *source, const char *prelude, const struct gpu_limits *limits,
                  const struct form *form) {
    write_settings(source, limits, form);
    splice(source, prelude, "SPLICE_KERNEL", write_kernel, form);
}
