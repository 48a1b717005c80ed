/* Times the GPT-2 example's model with random weights, in the shapes of workloads.py. */
#include "gpt2/generation.h"
#include "support/flags.h"
#include "timing.h"

enum { PROMPT = 16, NEW_TOKENS = 64, BATCH = 8, LENGTH = 1024, MOST_BLOCKS = 99 };

static const struct gpt2_config smallest = {.vocabulary = 50257,
                                            .context = 1024,
                                            .width = 768,
                                            .hidden_width = 3072,
                                            .layers = 12,
                                            .heads = 12,
                                            .epsilon = 1e-5,
                                            .dropout = {0.1, 0.1, 0.1}};

struct run {
    struct gpt2 *gpt2;
    ag_optimizer *optimizer; /* or NULL, to generate */
    int64_t step;
};

static void generate(const struct run *run) {
    int64_t tokens[PROMPT + NEW_TOKENS];
    for (int i = 0; i < PROMPT; i++)
        tokens[i] = (run->step * PROMPT + i) * 7919 % smallest.vocabulary;
    struct generation generation =
        generation_begin(run->gpt2, tokens, PROMPT, NEW_TOKENS, (struct sampling){0});
    generation_advance(&generation, NEW_TOKENS);
    generation_end(&generation);
}

static void train(const struct run *run) {
    ag_scope_begin();
    ag_autocast(AG_BFLOAT16);
    ag_tensor *windows =
        ag_randint(run->gpt2->device, AG_DIMS(BATCH, LENGTH + 1), 0, smallest.vocabulary);
    ag_zero_grad(run->optimizer);
    ag_backward(gpt2_loss(run->gpt2, windows));
    ag_step(run->optimizer);
    check(ag_scope_end());
}

static double milliseconds_a_step(struct run *run, uint64_t steps) {
    double started = seconds_now();
    for (uint64_t i = 0; i < steps; i++, run->step++)
        (run->optimizer ? train : generate)(run);
    check(ag_wait(run->gpt2->device));
    return 1e3 * (seconds_now() - started) / (double)steps;
}

int main(int argc, char **argv) {
    bool trains = false, in_float32 = false;
    uint64_t steps = 10, blocks = 5;
    flags_parse(argc, argv, "gpt2_speed", "Usage: gpt2_speed [FLAG]...\n",
                (struct flag[]){{"train", "", "time training, not generation", &trains},
                                {"float32", "", "generate in float32, not float16", &in_float32},
                                {"steps", "N", "in a block (default 10)", .whole = &steps, .low = 1,
                                 .high = 1000},
                                {"blocks", "N", "of which the median counts (default 5)",
                                 .whole = &blocks, .low = 1, .high = MOST_BLOCKS},
                                {0}});

    ag_scope_begin();
    ag_device *device = ag_default_device();
    struct run run = {
        gpt2_create(&smallest, device, trains || in_float32 ? AG_FLOAT32 : AG_FLOAT16, 0.02)};
    run.optimizer = trains ? ag_adamw(run.gpt2->model, 1e-4, 0.01, NULL) : NULL;
    check(ag_scope_end());

    double times[MOST_BLOCKS];
    milliseconds_a_step(&run, steps); /* compiles */
    int64_t kernels = ag_device_statistic(device, AG_KERNELS);
    for (uint64_t block = 0; block < blocks; block++)
        times[block] = milliseconds_a_step(&run, steps);
    kernels = ag_device_statistic(device, AG_KERNELS) - kernels;
    printf("{\"route\": \"%s\", \"step_ms\": %.3f, \"kernels_per_step\": %.0f, "
           "\"peak_device_megabytes\": %.0f}\n",
           ag_device_route(device), median(times, (int)blocks),
           (double)kernels / (double)(blocks * steps),
           1e-6 * (double)ag_device_statistic(device, AG_PEAK_DEVICE_BYTES));
    ag_optimizer_free(run.optimizer);
    gpt2_free(run.gpt2);
}
