#include "stream/checks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Flags are as far apart as slots are aligned, so a check's number is not in a plan's key. */
    FLAG_STRIDE = SLOT_ALIGNMENT / sizeof(int32_t),
    FLAG_BYTES = (MAX_PENDING_CHECKS + CHECK_SET_SPAN) * SLOT_ALIGNMENT,
    NO_FLAG = -1,
};

ag_status checks_open(struct checks *checks, struct stream *stream, struct backend *backend) {
    char *mapped;
    TRY(backend->functions->allocate_mapped(backend, FLAG_BYTES, &mapped, &checks->block.memory));
    checks->flag_words = memset(mapped, 0, FLAG_BYTES);
    checks->flags = (struct storage){.stream = stream,
                                     .bytes = FLAG_BYTES,
                                     .references = 1,
                                     .ever_queued = true,
                                     .block = &checks->block,
                                     .first_written = 1}; /* so that no failure poisons it */
    checks->base = checks->settled = checks->next = 1;
    return AG_OK;
}

void checks_close(struct checks *checks, struct backend *backend) {
    if (checks->block.memory)
        backend->functions->free(backend, checks->block.memory);
    free(checks->waiting.items);
}

static struct check *check_numbered(struct checks *checks, uint64_t number) {
    return &checks->pending[number - checks->base];
}

void checks_view_flags(struct checks *checks, uint64_t first, int count, struct view *flags) {
    flags->kind = VIEW_MEMORY;
    flags->dtype = AG_INT32;
    flags->storage = &checks->flags;
    flags->layout.rank = count > 1;
    flags->layout.offset = (int64_t)check_numbered(checks, first)->flag * FLAG_STRIDE;
    flags->layout.sizes[0] = count;
    flags->layout.strides[0] = FLAG_STRIDE;
}

uint64_t checks_add(struct checks *checks, struct fault fault) {
    fault.check = checks->next++;
    *check_numbered(checks, fault.check) = (struct check){fault, .flag = checks->used_flags++};
    return fault.check;
}

void checks_join(struct checks *checks, struct taint *taint, const struct taint *other) {
    if (is_spoiled(other))
        taint_spoil(taint, &other->fault);
    if (check_set_equals(taint->pending, other->pending) ||
        check_set_join(&taint->pending, other->pending))
        return;
    uint64_t number = checks->next++;
    *check_numbered(checks, number) = (struct check){
        {.check = number}, .summarized = {taint->pending, other->pending}, .flag = NO_FLAG};
    taint->pending = (struct check_set){number, 1};
}

uint64_t checks_flags_of(struct checks *checks, struct check_set set) {
    uint64_t flags = 0;
    for (struct check_set rest = set; rest.members; check_set_drop_first(&rest)) {
        int flag = check_numbered(checks, rest.first)->flag;
        if (flag == NO_FLAG)
            return 0;
        flags |= (uint64_t)1 << (flag - check_numbered(checks, set.first)->flag);
    }
    return flags;
}

static void stop_waiting(struct checks *checks, const struct storage *storage) {
    struct storage *last = checks->waiting.items[--checks->waiting.count];
    checks->waiting.items[last->waiting_place = storage->waiting_place] = last;
}

void checks_set_taint(struct checks *checks, struct storage *storage, const struct taint *taint) {
    if (storage->taint.pending.members && !taint->pending.members)
        stop_waiting(checks, storage);
    if (!storage->taint.pending.members && taint->pending.members)
        checks->waiting.items[storage->waiting_place = checks->waiting.count++] = storage;
    storage->taint = *taint;
    if (taint->pending.members) {
        struct check *latest = check_numbered(checks, check_set_last(taint->pending));
        if (!check_set_equals(latest->has_met, taint->pending))
            check_set_join(&latest->has_met, taint->pending);
        latest->is_echo |= is_spoiled(taint);
    }
}

static void strike_off(struct checks *checks, uint64_t number) {
    int kept = 0;
    for (int i = 0; i < checks->untold_count; i++)
        if (checks->untold[i].check != number)
            checks->untold[kept++] = checks->untold[i];
    checks->untold_count = kept;
}

static void note_fault(struct checks *checks, struct check *check) {
    check->failed = checks->any_failed = checks->flags_are_set = true;
    if (check->is_echo)
        return;
    for (struct check_set met = check->has_met; met.members; check_set_drop_first(&met))
        if (met.first < check->fault.check && check_numbered(checks, met.first)->failed)
            return;
    if (checks->untold_count < MAX_UNTOLD_FAULTS)
        checks->untold[checks->untold_count++] = check->fault;
    else /* the last stands for those that do not fit, so no read may strike it off */
        checks->untold[MAX_UNTOLD_FAULTS - 1].check = 0;
}

/* A summary takes on the earliest of its faults, and the others are echoes of that. */
static void settle_summary(struct checks *checks, struct check *summary) {
    for (int side = 0; side < 2; side++) {
        for (struct check_set set = summary->summarized[side]; set.members;
             check_set_drop_first(&set)) {
            const struct check *member = check_numbered(checks, set.first);
            if (!member->failed || member->fault.check == summary->fault.check)
                continue;
            bool is_earlier = member->fault.check < summary->fault.check;
            strike_off(checks, (is_earlier ? summary : member)->fault.check);
            summary->fault = is_earlier ? member->fault : summary->fault;
            summary->failed = true;
        }
    }
}

static void settle(struct checks *checks, uint64_t number) {
    struct check *check = check_numbered(checks, number);
    if (check->flag != NO_FLAG && checks->flag_words[(ptrdiff_t)check->flag * FLAG_STRIDE])
        note_fault(checks, check);
    else if (checks->flags_are_set)
        settle_summary(checks, check);
}

void checks_settle(struct checks *checks, uint64_t end) {
    if (end <= checks->settled)
        return;
    while (checks->settled < end)
        settle(checks, checks->settled++);
    for (int place = checks->waiting.count - 1; place >= 0; place--) {
        struct storage *storage = checks->waiting.items[place];
        struct check_set *pending = &storage->taint.pending;
        for (; pending->members && pending->first < end; check_set_drop_first(pending))
            if (check_numbered(checks, pending->first)->failed)
                taint_spoil(&storage->taint, &check_numbered(checks, pending->first)->fault);
        if (!pending->members)
            stop_waiting(checks, storage);
    }
}

void checks_rewind(struct checks *checks) {
    if (checks->flags_are_set)
        memset(checks->flag_words, 0, FLAG_BYTES);
    checks->flags_are_set = false;
    checks->used_flags = 0;
    checks->base = checks->next;
}

void checks_disown(struct checks *checks) {
    checks->untold_count = 0;
    for (uint64_t number = checks->settled; number < checks->next; number++)
        check_numbered(checks, number)->is_echo = true;
}

static ag_status raise_fault(const struct fault *fault) {
    if (fault->complaint)
        return FAIL(AG_BAD_VALUE, "%s: %s", fault->name, fault->complaint);
    return FAIL(AG_BAD_INDEX, "%s: an index is outside the range 0 to %" PRId64, fault->name,
                fault->extent - 1);
}

ag_status checks_tell(struct checks *checks, const struct fault *fault) {
    strike_off(checks, fault->check);
    return raise_fault(fault);
}

ag_status checks_tell_untold(struct checks *checks) {
    if (checks->untold_count == 0)
        return AG_OK;
    checks->untold_count = 0;
    return raise_fault(&checks->untold[0]);
}

ag_status checks_tell_assertion(struct checks *checks) {
    for (int i = 0; i < checks->untold_count; i++) {
        struct fault fault = checks->untold[i];
        if (fault.is_assertion)
            return checks_tell(checks, &fault);
    }
    return AG_OK;
}
