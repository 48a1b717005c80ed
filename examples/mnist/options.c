#include "options.h"

#include "support/die.h"
#include "support/flags.h"

struct options options_parse(int argc, char **argv) {
    struct options options = {.epochs = 10, .seed = 1};
    flags_parse(
        argc, argv, "mnist", "Usage: mnist --data DIR [FLAG]...\n",
        (struct flag[]){
            {"data", "DIR", "the folder of MNIST's four IDX files, gzipped or not",
             .text = &options.data},
            {"epochs", "N", "passes over the training images, in all (default 10)",
             .whole = &options.epochs, .low = 1, .high = 1000000},
            {"seed", "N", "for the weights, dropout and shuffling (default 1)",
             .whole = &options.seed, .high = UINT64_MAX},
            {"save", "FILE", "write a checkpoint after each epoch", .text = &options.save},
            {"resume", "FILE", "go on from a checkpoint, with its seed", .text = &options.resume},
            {"curve", "FILE", "draw the loss as an SVG picture", .text = &options.curve},
            {"json", "FILE", "also write the accuracy and timings there", .text = &options.json},
            {0}});
    if (!options.data)
        die("--data DIR is required; see --help");
    const char *outputs[] = {options.save, options.curve, options.json};
    for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
        if (outputs[i])
            require_writable(outputs[i]);
    return options;
}
