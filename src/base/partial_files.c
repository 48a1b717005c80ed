#include "base/partial_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MARK ".anygpu"
#define ENDING ".%ld-%lu.partial"

enum { ENDING_CAPACITY = 64, LONGEST_NAME = NAME_MAX - ENDING_CAPACITY };

static const char *name_in(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* A sweep may take a new file before it is locked. Where there are no locks, none takes it. */
static bool claim(int file) {
    struct stat facts;
    if (flock(file, LOCK_EX | LOCK_NB) != 0)
        return errno != EWOULDBLOCK;
    return fstat(file, &facts) != 0 || facts.st_nlink > 0;
}

/* How much of the path leaves room for the ending. It does not cut a UTF-8 character. */
static int kept_length(const char *path) {
    const char *name = name_in(path), *end = name + strnlen(name, LONGEST_NAME);
    while (end > name && (*end & 0xc0) == 0x80)
        end--;
    return (int)(end - path);
}

/* mkstemp would ignore the umask. */
int partial_file_create(const char *path, unsigned permissions, char partial[PATH_CAPACITY]) {
    static atomic_ulong attempts;
    for (;;) {
        if (snprintf(partial, PATH_CAPACITY, "%.*s" MARK ENDING, kept_length(path), path,
                     (long)getpid(), attempts++) >= PATH_CAPACITY) {
            errno = ENAMETOOLONG;
            return -1;
        }
        int file = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions);
        if (file < 0 ? errno != EEXIST : claim(file))
            return file;
        if (file >= 0)
            close(file);
    }
}

/* Where the ending starts, if the name has one exactly as it is printed; or NULL. */
static const char *ending_of(const char *name, long *process) {
    const char *ending = strrchr(name, '.');
    if (!ending || ending == name || strcmp(ending, ".partial") != 0)
        return NULL;
    do
        ending--;
    while (ending > name && *ending != '.');
    char *dash, printed[ENDING_CAPACITY];
    *process = strtol(ending + 1, &dash, 10);
    if (*dash != '-' || *process < 1 || *process > INT_MAX)
        return NULL;
    snprintf(printed, sizeof printed, ENDING, *process, strtoul(dash + 1, NULL, 10));
    return strcmp(ending, printed) == 0 ? ending : NULL;
}

static void remove_unless_locked(int folder, const char *entry) {
    struct stat facts;
    if (fstatat(folder, entry, &facts, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(facts.st_mode))
        return;
    int file = openat(folder, entry, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return;
    if (flock(file, LOCK_SH | LOCK_NB) == 0)
        unlinkat(folder, entry, 0);
    close(file);
}

bool partial_file_reap(int folder, const char *entry, const char *target) {
    long process;
    const char *ending = ending_of(entry, &process);
    if (!ending)
        return false;
    size_t length = (size_t)(ending - entry), mark = strlen(MARK);
    bool has_mark = length >= mark && memcmp(ending - mark, MARK, mark) == 0;
    if (!has_mark && target && (strlen(target) != length || memcmp(entry, target, length) != 0))
        return false;
    if (has_mark || (kill((pid_t)process, 0) != 0 && errno == ESRCH))
        remove_unless_locked(folder, entry);
    return true;
}

/* A large folder is listed less often, so that filling one does not take quadratic time. */
void partial_files_sweep(const char *path) {
    enum { ENTRIES_A_CALL = 256 };
    static _Thread_local struct {
        dev_t device;
        ino_t folder;
        long credit;
    } last;
    char place[PATH_CAPACITY];
    const char *target = name_in(path);
    struct stat facts;
    if (snprintf(place, sizeof place, "%.*s.", (int)(target - path), path) >= PATH_CAPACITY ||
        stat(place, &facts) != 0)
        return;
    if (facts.st_dev == last.device && facts.st_ino == last.folder &&
        (last.credit += ENTRIES_A_CALL) < 0)
        return;
    DIR *folder = opendir(place);
    if (!folder)
        return;
    last.device = facts.st_dev;
    last.folder = facts.st_ino;
    last.credit = 0;
    for (struct dirent *entry; (entry = readdir(folder)); last.credit--)
        partial_file_reap(dirfd(folder), entry->d_name, target);
    closedir(folder);
}
