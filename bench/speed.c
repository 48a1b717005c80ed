/* Times the engine's building blocks on the default device, and prints the figures as JSON.
 * Each is the median of five blocks of calls, with a wait at the end of each block. */
#include "timing.h"

#include <stdlib.h>

enum { BLOCKS = 5 };
static const double block_seconds = 0.3;

struct operands {
    ag_tensor *first, *second;
};

typedef void work(struct operands);

static double time_block(work *run, struct operands operands, int calls) {
    double start = seconds_now();
    for (int call = 0; call < calls; call++) {
        ag_scope_begin();
        run(operands);
        check(ag_scope_end());
    }
    check(ag_wait(ag_default_device()));
    return (seconds_now() - start) / calls;
}

struct timing {
    double seconds, kernels; /* for each call */
};

static struct timing measure(work *run, int64_t side) {
    ag_device *device = ag_default_device();
    ag_scope_begin();
    struct operands operands = {ag_keep(ag_randn(device, AG_DIMS(side, side))),
                                ag_keep(ag_randn(device, AG_DIMS(side, side)))};
    check(ag_scope_end());
    check(ag_wait(device));
    time_block(run, operands, 1);
    int calls = 1;
    while (time_block(run, operands, calls) * calls < block_seconds / 2)
        calls *= 2;

    int64_t kernels = ag_device_statistic(device, AG_KERNELS);
    double blocks[BLOCKS];
    for (int block = 0; block < BLOCKS; block++)
        blocks[block] = time_block(run, operands, calls);
    struct timing timing = {median(blocks, BLOCKS),
                            (double)(ag_device_statistic(device, AG_KERNELS) - kernels) /
                                (BLOCKS * calls)};
    ag_release(operands.first);
    ag_release(operands.second);
    check(ag_empty_cache(device));
    return timing;
}

static void matmul(struct operands operands) { ag_matmul(operands.first, operands.second); }

static void copy(struct operands operands) { ag_copy_(operands.second, operands.first); }

/* The elementwise_chain of workloads.py. */
static void chain(struct operands operands) {
    ag_tensor *wave = ag_sin(ag_add(ag_mul(operands.first, operands.second), operands.first));
    ag_tensor *gate = ag_sigmoid(ag_mul(operands.second, ag_number(0.5)));
    ag_sum(ag_relu(ag_sub(ag_mul(wave, gate), ag_number(0.1))), AG_ALL, false);
}

enum { TINY_OPERATORS = 256 };

static void tiny_chain(struct operands operands) {
    ag_tensor *value = operands.first;
    for (int i = 0; i < TINY_OPERATORS; i++)
        value = ag_maximum(value, operands.second);
}

/* More lengths than there are cached plans, so every call is planned afresh. */
static void tiny_chain_of_new_length(struct operands operands) {
    static int64_t calls;
    int64_t length = 2 + calls++ % 1000;
    tiny_chain((struct operands){ag_slice(ag_view(operands.first, AG_DIMS(-1)), 0, 0, length, 1),
                                 ag_slice(ag_view(operands.second, AG_DIMS(-1)), 0, 0, length, 1)});
}

int main(void) {
    ag_device *device = ag_default_device();
    check(device ? AG_OK : AG_UNAVAILABLE);
    const double matmul_side = 4096, chain_side = 10000;
    const double streamed_gigabytes = 2 * chain_side * chain_side * sizeof(float) / 1e9;

    printf("{\n  \"route\": \"%s\",\n", ag_device_route(device));
    printf("  \"matmul_teraflops\": %.3f,\n", 2 * matmul_side * matmul_side * matmul_side / 1e12 /
                                                  measure(matmul, (int64_t)matmul_side).seconds);
    printf("  \"copy_gigabytes_per_second\": %.1f,\n",
           streamed_gigabytes / measure(copy, (int64_t)chain_side).seconds);
    struct timing fused = measure(chain, (int64_t)chain_side);
    printf("  \"chain_gigabytes_per_second\": %.1f,\n  \"chain_kernels\": %.2f,\n",
           streamed_gigabytes / fused.seconds, fused.kernels);
    printf("  \"operator_microseconds\": %.3f,\n",
           1e6 * measure(tiny_chain, 4).seconds / TINY_OPERATORS);
    printf("  \"unplanned_operator_microseconds\": %.3f\n}\n",
           1e6 * measure(tiny_chain_of_new_length, 32).seconds / TINY_OPERATORS);
    return EXIT_SUCCESS;
}
