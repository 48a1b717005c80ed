#include "stream/queue.h"

#include "base/arithmetic.h"
#include "ir/group.h"

#include <stdlib.h>
#include <string.h>

struct operand_head {
    uint8_t kind, dtype;
    uint16_t rank;
    int32_t slot;
};

enum {
    OPERATION_WORDS = sizeof(struct operation) / sizeof(int64_t),
    MAX_RECORD_WORDS = OPERATION_WORDS + MAX_RECORD_OPERANDS * (2 + 2 * MAX_RANK),
};
_Static_assert(sizeof(struct operation) == 24 + sizeof(struct window), "padding in a key");
_Static_assert(sizeof(struct operand_head) == sizeof(int64_t), "an operand's head is one word");

void queue_reset(struct queue *queue, uint64_t serial) {
    queue->serial = serial;
    queue->words.count = queue->slots.count = queue->scalars.count = queue->names.count = 0;
}

void queue_free(struct queue *queue) {
    free(queue->words.items);
    free(queue->slots.items);
    free(queue->scalars.items);
    free(queue->names.items);
}

static bool reserve(struct queue *queue, int words, int slots, int scalars, int records) {
    return ARRAY_RESERVE(&queue->words, words) && ARRAY_RESERVE(&queue->slots, slots) &&
           ARRAY_RESERVE(&queue->scalars, scalars) && ARRAY_RESERVE(&queue->names, records);
}

static void put_operation(struct queue *queue, const struct operation *operation,
                          const char *name) {
    memcpy(queue->words.items + queue->words.count, operation, sizeof *operation);
    queue->words.count += OPERATION_WORDS;
    queue->names.items[queue->names.count++] = name;
}

static void put_number(struct queue *queue, ag_dtype dtype, union scalar value) {
    struct operand_head head = {.kind = VIEW_NUMBER, .dtype = (uint8_t)dtype};
    memcpy(&queue->words.items[queue->words.count++], &head, sizeof head);
    queue->scalars.items[queue->scalars.count++] = value;
}

/* Without a storage, this is a ramp. */
static void put_array(struct queue *queue, struct storage *storage, ag_dtype dtype,
                      const struct layout *layout) {
    struct operand_head head = {storage ? VIEW_MEMORY : VIEW_RAMP, (uint8_t)dtype,
                                (uint16_t)layout->rank, NO_SLOT};
    int64_t offset_bytes = layout->offset * dtypes[dtype].size;
    if (storage) {
        if (storage->queue_serial != queue->serial) {
            bool is_new = !storage->ever_queued;
            if (is_new)
                storage->ever_queued = true;
            storage->queue_serial = queue->serial;
            storage->slot = queue->slots.count++;
            queue->slots.items[storage->slot] =
                (struct slot){storage, offset_bytes - offset_bytes % SLOT_ALIGNMENT, is_new};
        }
        head.slot = storage->slot;
        offset_bytes -= queue->slots.items[storage->slot].base;
    }
    int64_t *word = queue->words.items + queue->words.count;
    memcpy(word++, &head, sizeof head);
    *word++ = offset_bytes;
    for (int d = 0; d < layout->rank; d++) {
        *word++ = layout->sizes[d];
        *word++ = layout->strides[d];
    }
    queue->words.count += 2 + 2 * layout->rank;
}

/* Converts a float to an integer as the functions to_i32 and to_i64 do. */
static int64_t whole_part(double value, int64_t lowest) {
    return value > (double)lowest && value < -(double)lowest ? (int64_t)value : lowest;
}

/* Numbers are converted here, once, to the type in which the record computes. */
static union scalar scalar_of(const struct view *number, const struct operation *operation) {
    union scalar value = {.i64 = 0};
    bool real = dtype_is_float(number->dtype);
    enum type type = dtypes[operation->dtype].type;
    if (is_transfer(operation->primitive))
        value.host = number->number.host;
    else if (operation->dtype == AG_BOOL)
        value.i32 = real ? number->number.real != 0 : number->number.integer != 0;
    else if (type == TYPE_F32)
        value.f32 = real ? (float)number->number.real : (float)number->number.integer;
    else if (type == TYPE_F64)
        value.f64 = real ? number->number.real : (double)number->number.integer;
    else if (type == TYPE_I64)
        value.i64 = real ? whole_part(number->number.real, INT64_MIN) : number->number.integer;
    else
        value.i32 =
            (int32_t)(real ? whole_part(number->number.real, INT32_MIN) : number->number.integer);
    return value;
}

ag_status queue_append(struct queue *queue, const struct record *record) {
    const struct operation *operation = &record->operation;
    if (!reserve(queue, MAX_RECORD_WORDS, MAX_RECORD_OPERANDS, MAX_INPUTS, 1))
        return FAIL_HOST_MEMORY();
    put_operation(queue, operation, record->name);
    for (int i = 0; i < operation->input_count + operation->output_count; i++) {
        const struct view *view = record->operands[i];
        if (view->kind == VIEW_NUMBER)
            put_number(queue, operation->dtype, scalar_of(view, operation));
        else
            put_array(queue, view->storage, view->dtype, &view->layout);
    }
    return AG_OK;
}

void queue_decode(const struct queue *queue, struct queue_cursor *cursor,
                  struct queued_record *record) {
    const int64_t *word = queue->words.items + cursor->word;
    memcpy(&record->operation, word, sizeof record->operation);
    word += OPERATION_WORDS;
    for (int i = 0; i < record->operation.input_count + record->operation.output_count; i++) {
        struct queued_operand *operand = &record->operands[i];
        struct operand_head head;
        memcpy(&head, word++, sizeof head);
        operand->kind = head.kind;
        operand->dtype = head.dtype;
        operand->number = head.kind == VIEW_NUMBER ? cursor->scalar++ : head.slot;
        operand->layout.rank = head.rank;
        operand->layout.offset = head.kind == VIEW_NUMBER ? 0 : *word++ / dtypes[head.dtype].size;
        for (int d = 0; d < head.rank; d++) {
            operand->layout.sizes[d] = *word++;
            operand->layout.strides[d] = *word++;
        }
    }
    cursor->word = (int)(word - queue->words.items);
    cursor->record++;
}

ag_status queue_carry_over(struct queue *queue, const struct queue *source, const bool *chosen,
                           struct queue_cursor first) {
    if (!reserve(queue, source->words.count - first.word, source->slots.count,
                 source->scalars.count - first.scalar, source->names.count - first.record))
        return FAIL_HOST_MEMORY();
    struct queue_cursor cursor = first;
    for (int number = first.record; number < source->names.count; number++) {
        struct queued_record record;
        queue_decode(source, &cursor, &record);
        if (!chosen[number])
            continue;
        put_operation(queue, &record.operation, source->names.items[number]);
        for (int i = 0; i < record.operation.input_count + record.operation.output_count; i++) {
            struct queued_operand *operand = &record.operands[i];
            if (operand->kind == VIEW_NUMBER) {
                put_number(queue, operand->dtype, source->scalars.items[operand->number]);
            } else if (operand->kind == VIEW_RAMP) {
                put_array(queue, NULL, operand->dtype, &operand->layout);
            } else {
                const struct slot *slot = &source->slots.items[operand->number];
                operand->layout.offset += slot->base / dtypes[operand->dtype].size;
                put_array(queue, slot->storage, operand->dtype, &operand->layout);
            }
        }
    }
    return AG_OK;
}

void queue_take_memory(struct queue *queue, struct queue *planned) {
    struct queue own = *queue;
    if (own.words.count)
        memcpy(planned->words.items, own.words.items, (size_t)own.words.count * sizeof(int64_t));
    queue->words = planned->words;
    queue->words.count = own.words.count;
    planned->words = own.words;
    planned->words.count = 0;
}

ag_status queue_seal(struct queue *queue, bool everything, size_t *key_bytes) {
    enum { FLAG_BITS = 4, SLOTS_IN_WORD = 64 / FLAG_BITS };
    int flag_words = (int)divide_up(queue->slots.count, SLOTS_IN_WORD);
    if (!ARRAY_RESERVE(&queue->words, flag_words + 1))
        return FAIL_HOST_MEMORY();
    uint64_t *tail = (uint64_t *)queue->words.items + queue->words.count;
    memset(tail, 0, (size_t)flag_words * sizeof *tail);
    for (int slot = 0; slot < queue->slots.count; slot++) {
        const struct storage *storage = queue->slots.items[slot].storage;
        uint64_t flags =
            (storage->cast_role & (CAST_RESULT | CAST_BYPASSED)) << 1 | storage->released;
        tail[slot / SLOTS_IN_WORD] |= flags << slot % SLOTS_IN_WORD * FLAG_BITS;
    }
    tail[flag_words] =
        (uint64_t)queue->slots.count << 32 | (uint64_t)queue->names.count << 1 | everything;
    *key_bytes = (size_t)(queue->words.count + flag_words + 1) * sizeof *tail;
    return AG_OK;
}
