#include "threads.h"

#include "device.h"

#include <string.h>
#include <xmmintrin.h>

enum { STACK_BYTES = 128 << 10, CACHE_LINE = 64, SAVED_REGISTERS = 6, WIDEST_SIMD = 64 };
enum { FLUSH_SUBNORMALS = 0x8040 }; /* results and arguments, in MXCSR */

enum state { READY, AT_EXCHANGE, AT_BARRIER, FINISHED };

struct fiber {
    char *stack;
    void *paused_at;
    enum state state;
};

static struct fiber fibers[MOST_THREADS];
static void *scheduler;
static struct launch *running;
static void (*running_kernel)(struct launch *);

/* Lanes read one round's words while others already offer the next round's. */
static struct lane_words offers[2][WIDEST_SIMD];
static int round_parity;

/* Alternates, so that a missing barrier shows whichever of two threads should have come first. */
static bool backwards;

/* swapcontext would make a system call each time. */
void switch_stacks(void **paused_at, void *resumed);
__asm__(".pushsection .text\n"
        "switch_stacks:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rsi, %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    pop %rax; jmp *%rax\n"
        ".popsection");

static void pause_as(enum state state) {
    struct fiber *fiber = &fibers[running->thread_number];
    fiber->state = state;
    switch_stacks(&fiber->paused_at, scheduler);
}

static void barrier(void) { pause_as(AT_BARRIER); }

static const struct lane_words *exchange(const struct lane_words *offered) {
    struct lane_words *round = offers[round_parity];
    round[running->thread_number % running->simd_width] = *offered;
    pause_as(AT_EXCHANGE);
    return round;
}

static void run_fiber(void) {
    running_kernel(running);
    pause_as(FINISHED);
}

static void prepare_fiber(unsigned thread) {
    struct fiber *fiber = &fibers[thread];
    if (!fiber->stack)
        fiber->stack = guarded_allocate(STACK_BYTES, CACHE_LINE);
    /* Staggered, or all of the stacks' tops would share a few sets of the processor's cache. */
    uintptr_t *top = (uintptr_t *)(fiber->stack + STACK_BYTES - thread % 64 * CACHE_LINE);
    top[-2] = (uintptr_t)run_fiber;
    fiber->paused_at = top - 2 - SAVED_REGISTERS;
    fiber->state = READY;
}

static unsigned in_turn(unsigned turn, unsigned count) {
    return backwards ? count - 1 - turn : turn;
}

static bool is_lost(unsigned thread) { return thread == 0 && running->loses_first_thread; }

/* Runs a SIMD-group up to its next barrier, and counts the threads that wait there. */
static unsigned run_simd_group(unsigned first, unsigned lanes) {
    unsigned counts[FINISHED + 1];
    do {
        memset(counts, 0, sizeof counts);
        for (unsigned turn = 0; turn < lanes; turn++) {
            running->thread_number = first + in_turn(turn, lanes);
            struct fiber *fiber = &fibers[running->thread_number];
            if (fiber->state != FINISHED)
                switch_stacks(&scheduler, fiber->paused_at);
            counts[fiber->state]++;
        }
        round_parity ^= 1;
        REQUIRE(counts[AT_EXCHANGE] % lanes == 0 || running->loses_first_thread,
                "only some lanes reached a SIMD-group function");
    } while (counts[AT_EXCHANGE]);
    return counts[AT_BARRIER];
}

static void run_group_on_fibers(void) {
    unsigned threads = running->threads, width = running->simd_width, waiting;
    REQUIRE(threads > 0 && threads % width == 0, "the double runs only whole SIMD-groups");
    for (unsigned thread = 0; thread < threads; thread++)
        prepare_fiber(thread);
    fibers[0].state = is_lost(0) ? FINISHED : READY;
    do {
        waiting = 0;
        for (unsigned turn = 0; turn < threads / width; turn++)
            waiting += run_simd_group(in_turn(turn, threads / width) * width, width);
        REQUIRE(waiting % threads == 0 || running->loses_first_thread,
                "only some threads reached a barrier");
    } while (waiting);
}

static void run_group_in_order(void) {
    for (unsigned turn = 0; turn < running->threads; turn++) {
        running->thread_number = in_turn(turn, running->threads);
        if (!is_lost(running->thread_number))
            running_kernel(running);
    }
}

static void prepare_launch(struct launch *launch) {
    static char *threadgroup_memory;
    if (!threadgroup_memory)
        threadgroup_memory = guarded_allocate(THREADGROUP_BYTES, CACHE_LINE);
    launch->threadgroup_end = threadgroup_memory + THREADGROUP_BYTES;
    launch->threadgroup_bytes = THREADGROUP_BYTES;
    launch->wrong_shuffles = has_fault(WRONG_SHUFFLES);
    launch->wrong_tiles = has_fault(WRONG_TILES);
    launch->wrong_halves = has_fault(WRONG_HALVES);
    launch->barrier = barrier;
    launch->exchange = exchange;
}

void run_threadgroup(void (*kernel)(struct launch *), struct launch *launch, bool on_fibers) {
    if (!launch->threadgroup_end)
        prepare_launch(launch);
    /* Threadgroup memory starts undefined. As floats, these bytes are NaN. */
    memset(launch->threadgroup_end - launch->threadgroup_bytes, 0xff, launch->threadgroup_bytes);
    launch->threadgroup_bytes = 0;
    running = launch;
    running_kernel = kernel;
    backwards = !backwards;

    unsigned host_mode = _mm_getcsr();
    _mm_setcsr(host_mode | FLUSH_SUBNORMALS);
    if (on_fibers)
        run_group_on_fibers();
    else
        run_group_in_order();
    _mm_setcsr(host_mode);
}
