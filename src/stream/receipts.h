/* A read in two halves, between which the caller goes on queueing work. */
#ifndef ANYGPU_STREAM_RECEIPTS_H
#define ANYGPU_STREAM_RECEIPTS_H

#include "stream/view.h"

enum { LARGEST_RECEIPT = 1 << 20 }; /* in bytes */

struct receipt;

/* Starts all that is queued. The source is contiguous and not empty, and nothing writes it again.
 */
ag_status stream_begin_read(const char *name, const struct view *source, struct receipt **begun);
/* One of these two ends each read. The first waits for nothing that was queued after it began. */
ag_status stream_end_read(struct receipt *receipt, void *destination);
void stream_abandon_read(struct receipt *receipt);

#endif
