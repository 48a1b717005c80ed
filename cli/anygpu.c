/* The `anygpu` command. pip installs one of the same name, which also runs Python programs. */
#include <anygpu/anygpu.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

#define USAGE "usage: anygpu doctor [--json]"

static bool reported;

static void print_report(const char *report) {
    fputs(report, stdout);
    reported = true;
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int doctor(bool as_json) {
    ag_status status = ag_doctor(as_json, print_report);
    if (!reported)
        fprintf(stderr, "anygpu: %s\n", ag_error_message());
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("anygpu: cannot write the report");
        return EXIT_FAILURE;
    }
    return status == AG_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    const char *command = argc > 1 ? argv[1] : "";
    if (argc > 1 && asks_for_help(argv[argc - 1])) {
        puts(USAGE
             "\n\nTests and times each device, and shows which is the default. For a route "
             "that\ncannot be used it says why. It fails if the default device does not work.");
        return EXIT_SUCCESS;
    }
    if (strcmp(command, "doctor") == 0 && argc == 2)
        return doctor(false);
    if (strcmp(command, "doctor") == 0 && argc == 3 && strcmp(argv[2], "--json") == 0)
        return doctor(true);

    if (strcmp(command, "run") == 0)
        fputs("anygpu: `run` is in the Python package; install that with `pip install .`\n",
              stderr);
    else
        fputs("anygpu: " USAGE "\n", stderr);
    return EXIT_USAGE;
}
