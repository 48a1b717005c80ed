/* The best victim is the one whose next use is furthest off. In a loop over a model's weights that
 * is the one just used, while evicting the least recently used would reload every one each pass. */
#include "stream/memory/victims.h"

#include "base/arithmetic.h"

#include <math.h>

/* Among very many blocks, a good choice has to do. */
enum { LONGEST_SEARCH = 4096 };

/* A storage is expected again after its period. Once overdue, the longer unused the colder. */
static int64_t steps_until_use(const struct storage *storage, int64_t now) {
    int64_t age = now - storage->last_use;
    return age < storage->period ? storage->period - age : age;
}

static bool is_pinned(const struct block *block, int64_t now) {
    return block->owner && block->owner->last_use == now;
}

/* What evicting a block would cost, in bytes moved for each step. */
static double cost_of(const struct profile *profile, const struct block *block, int64_t now) {
    const struct storage *owner = block->owner;
    if (!owner)
        return 0;
    return (double)(block->bytes + profile->copy_overhead_bytes) *
           (owner->spilled ? 1 : profile->uncopied_victim_cost) /
           (double)steps_until_use(owner, now);
}

struct search {
    const struct profile *profile;
    int64_t bytes, now;
    struct victims best;
    double least_cost;
    int blocks_seen;
};

static void consider(struct search *search, struct victims candidate, double cost) {
    if (cost < search->least_cost) {
        search->best = candidate;
        search->least_cost = cost;
    }
}

/* Slides a window along the segment, as short as will do. */
static void search_segment(struct search *search, struct block *first) {
    struct victims window = {first, 0};
    double cost = 0;
    for (struct block *last = first; last; last = last->after) {
        if (++search->blocks_seen > LONGEST_SEARCH && search->best.first)
            return;
        if (is_pinned(last, search->now)) {
            window = (struct victims){last->after, 0};
            cost = 0;
            continue;
        }
        window.bytes += last->bytes;
        cost += cost_of(search->profile, last, search->now);
        for (; window.bytes - window.first->bytes >= search->bytes;
             window.first = window.first->after) {
            window.bytes -= window.first->bytes;
            cost -= cost_of(search->profile, window.first, search->now);
        }
        if (window.bytes >= search->bytes)
            consider(search, window, cost);
    }
}

static struct victims cheapest_segment(const struct allocator *allocator, struct search *search) {
    int64_t pinned_bytes = 0;
    for (int i = 0; i < allocator->segments.count; i++) {
        struct victims whole = {allocator->segments.items[i], 0};
        bool pinned = false;
        double cost = 0;
        for (const struct block *block = whole.first; block; block = block->after) {
            whole.bytes += block->bytes;
            pinned |= is_pinned(block, search->now);
            cost += pinned ? 0 : cost_of(search->profile, block, search->now);
        }
        if (pinned)
            pinned_bytes += whole.bytes;
        else if (cost > 0)
            consider(search, whole, cost / (double)whole.bytes);
    }
    return pinned_bytes + search->bytes <= allocator->budget ? search->best : (struct victims){0};
}

struct victims victims_for(const struct allocator *allocator, int64_t bytes, int64_t now) {
    struct search search = {&allocator->backend->profile, bytes, now, .least_cost = INFINITY};
    for (int i = 0; i < allocator->segments.count; i++)
        search_segment(&search, allocator->segments.items[(now + i) % allocator->segments.count]);
    return search.best.first ? search.best : cheapest_segment(allocator, &search);
}
