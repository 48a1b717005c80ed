#include "flags.h"

#include "die.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_FLAGS = 32, FIRST_CODE = 256, HELP_COLUMN = 21 };

bool read_whole_number(const char *text, uint64_t *value) {
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

static bool read_real_number(const char *text, double *value) {
    char *end;
    *value = strtod(text, &end);
    return end != text && !*end;
}

static void take(const struct flag *flag, const char *text) {
    bool fits = true;
    if (flag->is_given)
        *flag->is_given = true;
    else if (flag->text)
        *flag->text = text;
    else if (flag->whole)
        fits = read_whole_number(text, flag->whole) && *flag->whole >= flag->low &&
               *flag->whole <= flag->high;
    else
        fits = read_real_number(text, flag->real) && *flag->real >= (double)flag->low &&
               *flag->real <= (double)flag->high;
    if (!fits)
        die("--%s takes a %snumber from %" PRIu64 " to %" PRIu64 ", not '%s'", flag->name,
            flag->whole ? "whole " : "", flag->low, flag->high, text);
}

static _Noreturn void help(const char *usage, const struct flag *flag) {
    printf("%s\n", usage);
    for (; flag->name; flag++) {
        int used = printf("  --%s %s", flag->name, flag->value);
        printf("%*s%s\n", HELP_COLUMN - used, "", flag->help);
    }
    puts("\nANYGPU_DEVICE=metal, cuda, vulkan or cpu chooses the device.");
    exit(EXIT_SUCCESS);
}

void flags_parse(int argc, char **argv, const char *program, const char *usage,
                 const struct flag *flags) {
    program_name = program;
    struct option options[MOST_FLAGS + 2] = {{"help", no_argument, NULL, 'h'}};
    for (int i = 0; i < MOST_FLAGS && flags[i].name; i++)
        options[i + 1] =
            (struct option){flags[i].name, flags[i].is_given ? no_argument : required_argument,
                            NULL, FIRST_CODE + i};
    /* The + stops at the first word that is no flag, so `word` is always the one being read. */
    for (int word = optind, code; (code = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
         word = optind) {
        if (code >= FIRST_CODE)
            take(&flags[code - FIRST_CODE], optarg);
        else if (code == 'h')
            help(usage, flags);
        else
            die(code == ':' ? "%s needs a value" : "unknown flag '%s'; see --help", argv[word]);
    }
    if (optind < argc)
        die("unexpected argument '%s'; see --help", argv[optind]);
}

void require_writable(const char *path) {
    bool existed = access(path, F_OK) == 0;
    FILE *file = fopen(path, "a");
    if (!file)
        die("cannot write '%s': %s", path, strerror(errno));
    fclose(file);
    if (!existed)
        remove(path);
}
