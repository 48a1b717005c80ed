/* The `anygpu` command. pip installs one of the same name, which also runs Python programs. */
#include <anygpu/anygpu.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, BAR_WIDTH = 40 };

#define USAGE "usage: anygpu doctor [--json] [--thorough] | anygpu tune"

static bool reported, has_bar;

static void draw_bar(double done) {
    static const char full[BAR_WIDTH + 1] = "########################################";
    has_bar = isatty(STDERR_FILENO);
    if (has_bar)
        fprintf(stderr, "\r[%-*.*s] %3.0f%%", BAR_WIDTH, (int)(done * BAR_WIDTH), full, 100 * done);
}

static void erase_bar(void) {
    if (has_bar)
        fputs("\r\033[K", stderr);
}

static void print_report(const char *report) {
    erase_bar();
    fputs(report, stdout);
    reported = true;
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int finish(ag_status status) {
    if (!reported) {
        erase_bar();
        fprintf(stderr, "anygpu: %s\n", ag_error_message());
    }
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
             "\n\n"
             "doctor      tests and times each device, and shows which is the default. For a\n"
             "            route that cannot be used it says why. It fails if the default does\n"
             "            not work.\n"
             "--thorough  first compares the default's kernels with the CPU, and switches off\n"
             "            those that are wrong.\n"
             "tune        finds the fastest kernels for the default, in about two minutes.");
        return EXIT_SUCCESS;
    }
    bool as_json = false, is_thorough = false;
    for (int i = 2; i < argc; i++) {
        as_json |= strcmp(argv[i], "--json") == 0;
        is_thorough |= strcmp(argv[i], "--thorough") == 0;
    }
    if (strcmp(command, "doctor") == 0 && argc == 2 + as_json + is_thorough)
        return finish(is_thorough ? ag_doctor_thorough(as_json, print_report, draw_bar)
                                  : ag_doctor(as_json, print_report));
    if (strcmp(command, "tune") == 0 && argc == 2)
        return finish(ag_tune(print_report, draw_bar));

    if (strcmp(command, "run") == 0 || strcmp(command, "bench") == 0)
        fprintf(stderr,
                "anygpu: `%s` is in the Python package; install that with `pip install .`\n",
                command);
    else
        fputs("anygpu: " USAGE "\n", stderr);
    return EXIT_USAGE;
}
