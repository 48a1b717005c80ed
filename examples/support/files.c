#include "files.h"

#include "die.h"

#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

struct bytes read_bytes(const char *path) {
    FILE *file = fopen(path, "rb");
    struct bytes bytes = {0};
    for (size_t capacity = 1 << 16; file; capacity *= 2) {
        bytes.items = resize(bytes.items, capacity + 1);
        bytes.count += fread(bytes.items + bytes.count, 1, capacity - bytes.count, file);
        bytes.items[bytes.count] = '\0';
        if (bytes.count < capacity)
            break;
    }
    if (!file || ferror(file))
        die("cannot read '%s': %s", path, strerror(errno));
    fclose(file);
    return bytes;
}

/* The last row is for a file with no mark. */
static const struct encoding {
    const char *name, *mark;
    size_t mark_bytes;
} encodings[] = {{"UTF-32LE", "\xff\xfe\0\0", 4}, {"UTF-32BE", "\0\0\xfe\xff", 4},
                 {"UTF-16LE", "\xff\xfe", 2},     {"UTF-16BE", "\xfe\xff", 2},
                 {"UTF-8", "\xef\xbb\xbf", 3},    {"UTF-8", "", 0}};

static size_t unify_line_ends(char *text, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_return = text[i] == '\r';
        text[kept++] = (char)(is_return ? '\n' : text[i]);
        i += is_return && i + 1 < count && text[i + 1] == '\n';
    }
    text[kept] = '\0';
    return kept;
}

struct bytes read_text(const char *path) {
    struct bytes raw = read_bytes(path);
    const struct encoding *encoding = encodings;
    while (raw.count < encoding->mark_bytes ||
           memcmp(raw.items, encoding->mark, encoding->mark_bytes) != 0)
        encoding++;
    size_t unread = raw.count - encoding->mark_bytes, room = 2 * unread;
    char *from = raw.items + encoding->mark_bytes, *text = resize(NULL, room + 1), *to = text;
    iconv_t decoder = iconv_open("UTF-8", encoding->name);
    if ((intptr_t)decoder == -1)
        die("cannot read '%s': this system cannot decode %s", path, encoding->name);
    iconv(decoder, &from, &unread, &to, &room);
    iconv_close(decoder);
    free(raw.items);

    size_t count = unify_line_ends(text, (size_t)(to - text)), valid = strlen(text), line = 1;
    for (size_t i = 0; i < valid; i++)
        line += text[i] == '\n';
    if (unread || valid < count) /* a zero byte is binary, or UTF-16 with no mark */
        die("line %zu of '%s' is not %s text; save the file as UTF-8", line, path, encoding->name);
    return (struct bytes){text, count};
}

/* The partial file is named and locked as the library's are, so a save removes one that is left. */
void replace_file(const char *path, struct bytes contents) {
    char *partial = formatted("%s.anygpu.%ld-0.partial", path, (long)getpid());
    FILE *file = fopen(partial, "wb");
    if (!file)
        die("cannot write '%s': %s", path, strerror(errno));
    flock(fileno(file), LOCK_EX);
    if (fwrite(contents.items, 1, contents.count, file) < contents.count || fflush(file) != 0 ||
        fsync(fileno(file)) != 0 || rename(partial, path) != 0) {
        int error = errno;
        remove(partial);
        die("cannot write '%s': %s", path, strerror(error));
    }
    finish_file(file, path);
    free(partial);
}

FILE *create_file(const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file)
        die("cannot write '%s': %s", path, strerror(errno));
    return file;
}

void finish_file(FILE *file, const char *path) {
    bool failed = ferror(file);
    if (fclose(file) != 0 || failed)
        die("cannot write '%s': %s", path, strerror(errno));
}
