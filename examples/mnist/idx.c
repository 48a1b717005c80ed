#include "idx.h"

#include "support/die.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <zlib.h>

enum { TYPE_UNSIGNED_BYTE = 0x08, CHUNK = 1 << 20 };

/* Short only at the end of the file. */
static int64_t read_some(gzFile file, const char *path, void *bytes, unsigned count) {
    int got = gzread(file, bytes, count), error;
    gzerror(file, &error);
    if (error == Z_ERRNO)
        die("cannot read '%s': %s", path, strerror(errno));
    if (error == Z_BUF_ERROR)
        die("'%s' is truncated: its gzip stream ends early", path);
    if (error != Z_OK)
        die("'%s' is damaged: its gzip stream is not valid", path);
    return got;
}

static void read_header(gzFile file, const char *path, enum idx_kind kind, int64_t *sizes) {
    uint8_t word[4];
    int64_t got = read_some(file, path, word, sizeof word);
    if (got < (int64_t)sizeof word)
        die(got ? "'%s' is truncated within its header" : "'%s' is empty", path);
    if (word[0] != 0 || word[1] != 0 || word[2] < TYPE_UNSIGNED_BYTE)
        die("'%s' is not an IDX file", path);
    if (word[2] != TYPE_UNSIGNED_BYTE)
        die("'%s' holds IDX type 0x%02x, not unsigned bytes", path, word[2]);
    if (word[3] != kind)
        die("'%s' is mislabelled: it should hold %s, but holds %s", path,
            kind == IDX_IMAGES ? "images" : "labels",
            word[3] == IDX_IMAGES   ? "images"
            : word[3] == IDX_LABELS ? "labels"
                                    : "something else");
    for (int d = 0; d < (int)kind; d++) {
        if (read_some(file, path, word, sizeof word) < (int64_t)sizeof word)
            die("'%s' is truncated within its header", path);
        sizes[d] = (int64_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
    }
}

struct idx idx_read(const char *path, enum idx_kind kind) {
    gzFile file = gzopen(path, "rb");
    if (!file)
        die("cannot open '%s': %s", path, strerror(errno));
    struct idx idx = {{1, 1, 1}, NULL};
    read_header(file, path, kind, idx.sizes);
    int64_t claimed = 1;
    for (int d = 0; d < (int)kind; d++)
        if (__builtin_mul_overflow(claimed, idx.sizes[d], &claimed))
            die("'%s' has a header that claims more data than any file holds", path);

    /* Memory grows with what is really there, whatever the header claims. */
    int64_t held = 0;
    for (int64_t got = CHUNK; got == CHUNK && held <= claimed; held += got) {
        idx.bytes = resize(idx.bytes, (size_t)held + CHUNK);
        got = read_some(file, path, idx.bytes + held, CHUNK);
    }
    gzclose(file);
    if (held < claimed)
        die("'%s' is truncated: its header claims %" PRId64 " bytes of data, and it holds %" PRId64,
            path, claimed, held);
    if (held > claimed)
        die("'%s' holds more than the %" PRId64 " bytes of data that its header claims", path,
            claimed);
    return idx;
}
