/* A backup keeps the value that some bytes of a storage have now. They are copied only if the
 * storage is written while the backup lives. */
#ifndef ANYGPU_STREAM_BACKUPS_H
#define ANYGPU_STREAM_BACKUPS_H

#include "stream/view.h"

struct backup;

/* Not for a capture, whose writes have yet to happen. */
ag_status backup_create(struct storage *storage, int64_t start, int64_t bytes,
                        struct backup **created);
/* Returns a reference to the storage that has the bytes now, from `*start` on. */
struct storage *backup_locate(const struct backup *backup, int64_t *start);
void backup_free(struct backup *backup);

#endif
