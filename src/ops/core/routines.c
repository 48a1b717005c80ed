#include "ops/core/routines.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/views.h"
#include "stream/primitives.h"

static int add_operands(struct frame *frame, struct record *record, int count,
                        const struct view *const *operands) {
    for (; *operands; operands++)
        record->operands[count++] =
            op_with_trailing(frame, *operands, 4 - (*operands)->layout.rank);
    return count;
}

void queue_routine(struct frame *frame, const struct routine *routine) {
    struct record record = {frame->name};
    int inputs = add_operands(frame, &record, 0, routine->inputs);
    if (routine->in_place)
        inputs = add_operands(frame, &record, inputs, routine->outputs);
    int count = add_operands(frame, &record, inputs, routine->outputs);
    struct stream *stream = frame_common_stream(frame, record.operands, count);
    int64_t work = 0;
    for (int i = 0; i < count; i++) {
        if (frame_failed(frame) || view_count(record.operands[i]) == 0)
            return;
        work = larger(work, view_count(record.operands[i]));
    }
    record.operation = (struct operation){
        .primitive = routine->primitive,
        .function = routine->function,
        .dtype = record.operands[routine->in_place ? inputs : 0]->dtype,
        .input_count = (uint8_t)inputs,
        .output_count = (uint8_t)(count - inputs),
        .features = (uint8_t)routine->features,
        .splits = 1,
        .run = routine->tasks,
        .settings = {[ROUTINE_TEAM] = routine->team,
                     [ROUTINE_SIZE] = routine->size,
                     [ROUTINE_FIRST] = routine->first,
                     [ROUTINE_SECOND] = routine->second,
                     [ROUTINE_ROUNDS] = (int32_t)smaller(routine->rounds, INT32_MAX)}};
    frame_check(frame, stream_append(stream, &record, work), NULL);
}

const struct view *as_routines_read(struct frame *frame, const struct view *input) {
    return input->dtype == AG_INT8 || input->dtype == AG_INT16 ? op_cast(frame, input, AG_INT32)
                                                               : input;
}
