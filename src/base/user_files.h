/* Files that the engine keeps for one user, between runs. */
#ifndef ANYGPU_BASE_USER_FILES_H
#define ANYGPU_BASE_USER_FILES_H

#include "base/replacement.h"

enum { LARGEST_USER_FILE = 16 << 20 };

/* A folder is the value of the first of its variables that is set, with that one's suffix. */
struct user_folder {
    const char *variable, *suffix;
};

/* False if no variable is set, or the path is too long. */
bool user_file_path(const struct user_folder folder[3], const char *name, char path[PATH_CAPACITY]);

/* The content with a zero after it, for the caller to free. NULL if there is none, or if another
 * user could have written it. */
char *user_file_read(const char *path, size_t *bytes);
/* Makes the folders on the way. Returns an errno, or 0. */
int user_file_write(char path[PATH_CAPACITY], const void *content, size_t bytes, bool durable);

#endif
