#include "options.h"

#include "die.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] = "Usage: mnist --data DIR [--epochs N] [--seed N] [--json FILE]\n"
                            "\n"
                            "  --data DIR    the folder of MNIST's four IDX files, gzipped or not\n"
                            "  --epochs N    passes over the training images (default 10)\n"
                            "  --seed N      for the weights, dropout and shuffling (default 1)\n"
                            "  --json FILE   also write the accuracy and timings there\n"
                            "\n"
                            "ANYGPU_DEVICE=cpu or vulkan[:N] chooses the device.\n";

static uint64_t whole_number(const char *flag, const char *text, uint64_t low, uint64_t high) {
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value < low || value > high)
        die("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", flag, low, high,
            text);
    return value;
}

/* Finds out now, not after the training, and leaves an existing file as it is. */
static void check_writable(const char *path) {
    int existed = access(path, F_OK) == 0;
    FILE *file = fopen(path, "a");
    if (!file)
        die("cannot write '%s': %s", path, strerror(errno));
    fclose(file);
    if (!existed)
        remove(path);
}

struct options options_parse(int argc, char **argv) {
    static const struct option flags[] = {
        {"data", required_argument, NULL, 'd'}, {"epochs", required_argument, NULL, 'e'},
        {"seed", required_argument, NULL, 's'}, {"json", required_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},       {NULL, 0, NULL, 0}};
    struct options options = {.epochs = 10, .seed = 1};
    /* The + stops at the first word that is no flag, so `word` is always the one being read. */
    for (int word = optind, flag; (flag = getopt_long(argc, argv, "+:h", flags, NULL)) != -1;
         word = optind) {
        switch (flag) {
        case 'd':
            options.data = optarg;
            break;
        case 'e':
            options.epochs = (int)whole_number("--epochs", optarg, 1, 1000000);
            break;
        case 's':
            options.seed = whole_number("--seed", optarg, 0, UINT64_MAX);
            break;
        case 'j':
            options.json = optarg;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        case ':':
            die("%s needs a value", argv[word]);
        default:
            die("unknown flag '%s'; see --help", argv[word]);
        }
    }
    if (optind < argc)
        die("unexpected argument '%s'; see --help", argv[optind]);
    if (!options.data)
        die("--data DIR is required; see --help");
    if (options.json)
        check_writable(options.json);
    return options;
}
