/* Times an operator on the default device as the queue, or the number of live tensors, grows
 * tenfold. The two sizes take turns, and each figure is the median of its blocks. */
#include "support/die.h"
#include "timing.h"

#include <stdlib.h>

enum { BLOCKS = 21, GROWTH = 10, WIDTH = 8 };
enum { SHORT_QUEUE = 1000, FEW_TENSORS = 10000, OPERATORS_IN_BLOCK = 20000 };

/* Each queues `count` operators on the rows of a table. */
typedef void pattern(ag_tensor *table, int count);

static void chain(ag_tensor *table, int count) {
    ag_tensor *row = ag_select(table, 0, 0), *value = row;
    for (int i = 0; i < count; i++)
        value = ag_maximum(value, row);
}

static void fill_rows(ag_tensor *table, int count) {
    for (int i = 0; i < count; i++)
        ag_add_(ag_select(table, 0, i), ag_number(1));
}

static void recurrence(ag_tensor *table, int count) {
    ag_tensor *weight = ag_slice(table, 0, 0, WIDTH, 1), *state = weight, *gate = ag_sin(weight);
    for (int i = 0; i < count; i += 2)
        state = ag_mul(ag_matmul(state, weight), gate);
}

/* Nothing is flushed inside a scope. A length that is new has no cached plan. */
static double time_queues(pattern *queue, ag_tensor *table, int length, bool planned_afresh) {
    static int calls;
    int done = 0;
    double start = seconds_now();
    while (done < OPERATORS_IN_BLOCK) {
        int count = length + (planned_afresh ? 2 * (calls++ % 250) : 0);
        ag_scope_begin();
        queue(table, count);
        check(ag_scope_end());
        check(ag_wait(ag_default_device()));
        done += count;
    }
    return (seconds_now() - start) / done;
}

static void print_row(const char *name, const char *note, double small[BLOCKS],
                      double large[BLOCKS]) {
    double before = median(small, BLOCKS), after = median(large, BLOCKS);
    printf("%-12s %-10s %8.3f %10.3f %6.2f\n", name, note, 1e6 * before, 1e6 * after,
           after / before);
}

static void compare_queues(const char *name, pattern *queue, ag_tensor *table) {
    for (int afresh = 0; afresh < 2; afresh++) {
        double small[BLOCKS], large[BLOCKS];
        for (int block = 0; block < BLOCKS; block++) {
            small[block] = time_queues(queue, table, SHORT_QUEUE, afresh);
            large[block] = time_queues(queue, table, SHORT_QUEUE * GROWTH, afresh);
        }
        print_row(name, afresh ? "new plans" : "", small, large);
    }
}

/* Many small scopes, and no read until the end. */
static double time_unread(ag_tensor *table, int length) {
    enum { IN_SCOPE = 10 };
    double start = seconds_now();
    for (int done = IN_SCOPE; done <= OPERATORS_IN_BLOCK; done += IN_SCOPE) {
        ag_scope_begin();
        chain(table, IN_SCOPE);
        check(ag_scope_end());
        if (done % length == 0)
            check(ag_wait(ag_default_device()));
    }
    return (seconds_now() - start) / OPERATORS_IN_BLOCK;
}

static void replace(ag_tensor **tensor, int length) {
    ag_scope_begin();
    ag_release(*tensor);
    *tensor = ag_keep(ag_zeros(ag_default_device(), AG_FLOAT32, AG_DIMS(length)));
    check(ag_scope_end());
}

/* Scattered tensors give way to others of other sizes, which leaves holes between the rest. */
static double time_among(int count) {
    ag_tensor **tensors = calloc((size_t)count, sizeof(ag_tensor *));
    if (!tensors)
        die("out of memory");
    for (int i = 0; i < count; i++)
        replace(&tensors[i], 64 << i % 4);
    check(ag_wait(ag_default_device()));
    double start = seconds_now();
    for (int i = 0; i < OPERATORS_IN_BLOCK; i++)
        replace(&tensors[i * 7 % count], 64 << i % 4);
    check(ag_wait(ag_default_device()));
    double seconds = (seconds_now() - start) / OPERATORS_IN_BLOCK;
    for (int i = 0; i < count; i++)
        ag_release(tensors[i]);
    free(tensors);
    return seconds;
}

int main(void) {
    ag_scope_begin();
    ag_tensor *table = ag_keep(
        ag_zeros(ag_default_device(), AG_FLOAT32, AG_DIMS(2 * SHORT_QUEUE * GROWTH, WIDTH)));
    check(ag_scope_end());
    printf("%-23s %8s %10s %6s\n", "Microseconds an operator", "Usual", "Tenfold", "Ratio");
    double few[BLOCKS], many[BLOCKS];
    for (int block = 0; block < BLOCKS; block++) {
        few[block] = time_unread(table, SHORT_QUEUE);
        many[block] = time_unread(table, SHORT_QUEUE * GROWTH);
    }
    print_row("unread", "", few, many);
    for (int block = 0; block < BLOCKS; block++) {
        few[block] = time_among(FEW_TENSORS);
        many[block] = time_among(FEW_TENSORS * GROWTH);
    }
    print_row("live tensors", "", few, many);
    compare_queues("chain", chain, table);
    compare_queues("rows", fill_rows, table);
    compare_queues("recurrence", recurrence, table);
    ag_release(table);
    return EXIT_SUCCESS;
}
