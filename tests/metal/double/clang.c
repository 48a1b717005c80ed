#include "clang.h"

#include "machine.h"
#include "runtime.h"

#include "base/hash.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATH_BYTES = 4096, LOG_BYTES = 16 << 10 };

/* C++ has no variables of a function in an address space, so their lines become a macro's. */
static void write_line(FILE *file, const char *line, int length) {
    char type[128], name[128], end;
    const char *start = line + strspn(line, " ");
    if (strncmp(start, "threadgroup ", strlen("threadgroup ")) == 0 &&
        sscanf(start, "threadgroup %127[A-Za-z0-9_:] %127[a-z0-9_]%c", type, name, &end) == 3 &&
        end == ';')
        fprintf(file, "THREADGROUP_VARIABLE(%s, %s);\n", type, name);
    else
        fprintf(file, "%.*s\n", length, line);
}

/* All that the result depends on is in this text, HEADERS_HASH standing for the rest. */
static char *translate(const char *source, const char *kernel_name, unsigned language) {
    char *text;
    size_t bytes;
    FILE *file = open_memstream(&text, &bytes);
    REQUIRE(file, "out of memory");
    fprintf(file,
            "// " HEADERS_HASH "\n#define __METAL_VERSION__ %u%u0\n#define REFUSED_INT64 %d\n"
            "#define WRONG_INT64 %d\n#line 1 \"program_source\"\n",
            language >> 16, language & 0xffff, has_fault(REFUSED_INT64), has_fault(WRONG_INT64));
    for (const char *line = source; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        write_line(file, line, length);
        line += length;
    }
    fprintf(file, "EXPORT_KERNEL(%s)\n", kernel_name);
    fclose(file);
    return text;
}

static bool succeeds(const char *const *command, int input, int output) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    pid_t child;
    int status;
    REQUIRE(posix_spawn(&child, command[0], &actions, NULL, (char *const *)command, environ) == 0,
            "cannot run %s", command[0]);
    posix_spawn_file_actions_destroy(&actions);
    REQUIRE(waitpid(child, &status, 0) == child && WIFEXITED(status), "%s crashed", command[0]);
    return WEXITSTATUS(status) == 0;
}

/* Like Apple's compiler, this one contracts a * b + c unless the source says not to. Running the
 * linker ourselves saves clang from starting a second copy of itself. */
static bool build(int source, int log, bool optimized, const char *library) {
    static atomic_int builds;
    char object[PATH_BYTES + 64], linked[PATH_BYTES + 64];
    int number = builds++;
    snprintf(object, sizeof object, "%s.%d.%d.o", library, getpid(), number);
    snprintf(linked, sizeof linked, "%s.%d.%d", library, getpid(), number);
    // clang-format off
    const char *const compile[] = {
        CLANG, "-x", "c++", "-std=c++14", optimized ? "-O2" : "-O0", "-mfma", "-mf16c", "-fPIC",
        "-ffp-contract=on", "-fno-math-errno", "-fno-exceptions", "-fno-rtti", "-fsigned-char",
        "-flax-vector-conversions=none", "-fno-asynchronous-unwind-tables", "-fvisibility=hidden",
        "-fno-strict-aliasing", "-fno-unroll-loops", "-Werror=double-promotion",
        "-Werror=c++17-extensions", "-Werror=return-type", "-Werror=vla", "-Werror=long-long",
        "-Wno-pass-failed", "-nostdinc", "-I", HEADERS, "-c", "-", "-o", object, NULL};
    // clang-format on
    const char *const link[] = {LINKER, "-shared", "-s", object, "-o", linked, NULL};
    bool built = succeeds(compile, source, log);
    REQUIRE(!built || (succeeds(link, source, STDERR_FILENO) && rename(linked, library) == 0),
            "cannot link %s", library);
    unlink(object);
    return built;
}

/* Gives NULL, or the compiler's complaint. */
static char *complaint_about(const char *text, bool optimized, const char *library) {
    int source = memfd_create("source", MFD_CLOEXEC), log = memfd_create("log", MFD_CLOEXEC);
    REQUIRE(log >= 0 && pwrite(source, text, strlen(text), 0) == (ssize_t)strlen(text),
            "cannot write a kernel's source");
    char *complaint = NULL;
    if (!build(source, log, optimized, library)) {
        complaint = calloc(1, LOG_BYTES);
        REQUIRE(complaint && pread(log, complaint, LOG_BYTES - 1, 0) > 0, "clang failed silently");
    }
    close(source);
    close(log);
    return complaint;
}

/* METAL_DOUBLE_SOURCES names a folder that gets each kernel, for Apple's compiler to check. */
static void save_source(const char *source) {
    const char *folder = getenv("METAL_DOUBLE_SOURCES");
    if (!folder)
        return;
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/%016llx.metal", folder,
             (unsigned long long)hash_bytes(source, strlen(source)));
    FILE *file = fopen(path, "w");
    REQUIRE(file && fputs(source, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

void *compile_with_clang(const char *source, const char *kernel_name, unsigned language,
                         bool optimized, char **log) {
    save_source(source);
    const char *folder = getenv("METAL_DOUBLE_CACHE");
    folder = folder && *folder ? folder : DEFAULT_CACHE;
    mkdir(folder, 0777);
    char *text = translate(source, kernel_name, language), library[PATH_BYTES];
    snprintf(library, sizeof library, "%s/%016llx%s.so", folder,
             (unsigned long long)hash_bytes(text, strlen(text)), optimized ? "-optimized" : "");
    *log = access(library, R_OK) == 0 ? NULL : complaint_about(text, optimized, library);
    free(text);
    if (*log)
        return NULL;
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    REQUIRE(handle, "%s", dlerror());
    return handle;
}
