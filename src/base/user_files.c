#include "base/user_files.h"

#include "base/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool user_file_path(const struct user_folder folder[3], const char *name,
                    char path[PATH_CAPACITY]) {
    for (const struct user_folder *choice = folder; choice < folder + 3; choice++) {
        const char *root = environment_text(choice->variable);
        if (root)
            return snprintf(path, PATH_CAPACITY, "%s%s/%s", root, choice->suffix, name) <
                   PATH_CAPACITY;
    }
    return false;
}

/* These files hold kernels, or decide what goes into them. */
static bool is_trusted(const struct stat *facts) {
    return S_ISREG(facts->st_mode) && facts->st_uid == geteuid() &&
           !(facts->st_mode & (S_IWGRP | S_IWOTH));
}

char *user_file_read(const char *path, size_t *bytes) {
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC); /* a pipe would block */
    if (file < 0)
        return NULL;
    struct stat facts;
    char *content = NULL;
    if (fstat(file, &facts) == 0 && is_trusted(&facts) && facts.st_size <= LARGEST_USER_FILE)
        content = malloc((size_t)facts.st_size + 1);
    if (content && read(file, content, (size_t)facts.st_size) == facts.st_size) {
        content[ *bytes = (size_t)facts.st_size] = '\0';
    } else {
        free(content);
        content = NULL;
    }
    close(file);
    return content;
}

int user_file_write(char path[PATH_CAPACITY], const void *content, size_t bytes, bool durable) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    struct replacement file;
    replacement_begin(&file, path, S_IRUSR | S_IWUSR);
    replacement_write(&file, content, bytes);
    return replacement_end(&file, durable);
}
