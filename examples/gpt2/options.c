#include "options.h"

#include "support/die.h"
#include "support/flags.h"

#include <string.h>

static const char usage[] =
    "Usage: gpt2 --model DIR --prompt TEXT [FLAG]...               continue a text\n"
    "       gpt2 --model DIR --train FILE --output DIR [FLAG]...   fine-tune on a text file\n"
    "       gpt2 --model DIR --tokenize FILE                       print a text file's tokens\n";

enum { CHOICES = 3, MOST = 1 << 30 };

static int choice_of(const char *flag, const char *text, const char *const names[CHOICES]) {
    for (int choice = 0; choice < CHOICES; choice++)
        if (strcmp(text, names[choice]) == 0)
            return choice;
    die("%s takes %s, %s or %s, not '%s'", flag, names[0], names[1], names[2], text);
}

static void check_together(const struct options *options) {
    if (!options->model)
        die("--model DIR is required; see --help");
    if (!!options->prompt + !!options->train + !!options->tokenize != 1)
        die("give one of --prompt, --train and --tokenize; see --help");
    if (options->train && (!options->output || !*options->output))
        die("--train needs --output DIR, for the model that it makes");
    if (options->quantize && !options->prompt)
        die("--quantize goes with --prompt");
    if (!options->train && (options->output || options->resume))
        die("--output and --resume go with --train");
}

struct options options_parse(int argc, char **argv) {
    struct options given = {.seed = 1,
                            .temperature = -1,
                            .batch = 4,
                            .length = 128,
                            .save_every = 100,
                            .schedule.peak = 5e-5,
                            .dropout = -1};
    const char *dtype = "float32", *decay = "none";
    uint64_t steps = 100, warmup = 0;
    const struct flag flags[] = {
        {"model", "DIR", "a GPT-2 folder from Hugging Face", .text = &given.model},
        {"dtype", "NAME", "float32 (default), float16 or bfloat16", .text = &dtype},
        {"seed", "N", "for sampling and dropout (default 1)\n", .whole = &given.seed,
         .high = UINT64_MAX},
        {"prompt", "TEXT", "the start of the text", .text = &given.prompt},
        {"tokens", "N", "how many to add at most (default 64)", .whole = &given.tokens, .low = 1,
         .high = MOST},
        {"quantize", "NAME", "pack the weights as int8, int4, nf4 or fp4", .text = &given.quantize},
        {"temperature", "X", "sample at this; 0, the default, takes the likeliest word",
         .real = &given.temperature, .high = 1000},
        {"top-k", "N", "sample among the N likeliest, by default at temperature 1\n",
         .whole = &given.top_k, .low = 1, .high = MOST},
        {"train", "FILE", "the text to learn from", .text = &given.train},
        {"output", "DIR", "for the new model and its checkpoint", .text = &given.output},
        {"resume", "", "go on from that checkpoint", &given.resume},
        {"steps", "N", "in all (default 100)", .whole = &steps, .low = 1, .high = MOST},
        {"batch", "N", "windows in a step (default 4)", .whole = &given.batch, .low = 1,
         .high = 1 << 16},
        {"length", "N", "tokens in a window (default 128)", .whole = &given.length, .low = 1,
         .high = MOST},
        {"rate", "X", "AdamW's learning rate (default 5e-5)", .real = &given.schedule.peak,
         .high = 1},
        {"warmup", "N", "steps over which it climbs (default 0)", .whole = &warmup, .high = MOST},
        {"decay", "NAME", "how it falls after them: none (default), linear or cosine",
         .text = &decay},
        {"dropout", "X", "in place of the config's", .real = &given.dropout, .high = 1},
        {"save-every", "N", "steps between checkpoints (default 100)\n", .whole = &given.save_every,
         .low = 1, .high = MOST},
        {"tokenize", "FILE", "the text whose tokens to print", .text = &given.tokenize},
        {0}};
    flags_parse(argc, argv, "gpt2", usage, flags);
    check_together(&given);
    given.dtype = (ag_dtype[]){AG_FLOAT32, AG_FLOAT16, AG_BFLOAT16}[choice_of(
        "--dtype", dtype, (const char *[]){"float32", "float16", "bfloat16"})];
    given.schedule.decay =
        (ag_decay)choice_of("--decay", decay, (const char *[]){"none", "linear", "cosine"});
    given.schedule.steps = (int64_t)steps;
    given.schedule.warmup_steps = (int64_t)warmup;
    if (given.temperature < 0)
        given.temperature = given.top_k ? 1 : 0;
    return given;
}
