/* The files that replacements write first, and removing those that a killed process left.
 *
 * One is called NAME.anygpu.PID-N.partial, and its writer holds a lock on it, which the system
 * drops at any death. The first release wrote NAME.PID-N.partial, with no lock. */
#ifndef ANYGPU_BASE_PARTIAL_FILES_H
#define ANYGPU_BASE_PARTIAL_FILES_H

#include <stdbool.h>

enum { PATH_CAPACITY = 4096 };

/* Makes and locks one beside `path`, and returns its descriptor, or -1 with errno. The permissions
 * are less the umask. */
int partial_file_create(const char *path, unsigned permissions, char partial[PATH_CAPACITY]);

/* Removes the abandoned ones beside `path`. */
void partial_files_sweep(const char *path);

/* Returns whether the folder's entry is a partial file, and removes it if it is abandoned. A user's
 * file could be named as the first release's were, so such a name counts only if its NAME is
 * `target`, or if that is NULL. */
bool partial_file_reap(int folder, const char *entry, const char *target);

#endif
