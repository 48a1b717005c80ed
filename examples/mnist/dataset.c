#include "dataset.h"

#include "idx.h"
#include "support/die.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { SIDE = 28, PIXELS = SIDE * SIDE, CLASSES = 10, PATH_CAPACITY = 4096 };

static bool is_file(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && !S_ISDIR(facts.st_mode);
}

/* Some unpackers put each file in a folder of its own name, under either spelling. */
static bool find_in(const char *place, char names[2][64], char path[PATH_CAPACITY]) {
    for (int choice = 0; choice < 8; choice++) {
        const char *name = names[choice % 2];
        int length =
            choice < 4
                ? snprintf(path, PATH_CAPACITY, "%s/%s%s", place, name, choice < 2 ? "" : ".gz")
                : snprintf(path, PATH_CAPACITY, "%s/%s/%s", place, names[choice / 2 % 2], name);
        if (length < PATH_CAPACITY && is_file(path))
            return true;
    }
    return false;
}

static void find_file(const char *folder, const char *part, enum idx_kind kind,
                      char path[PATH_CAPACITY]) {
    struct stat facts;
    if (stat(folder, &facts) != 0)
        die("cannot open the data folder '%s': %s", folder, strerror(errno));
    if (!S_ISDIR(facts.st_mode))
        die("'%s' is not a folder; --data takes the folder that holds the four files", folder);

    char names[2][64];
    for (int spelling = 0; spelling < 2; spelling++)
        snprintf(names[spelling], sizeof names[spelling], "%s-%s%cidx%d-ubyte", part,
                 kind == IDX_IMAGES ? "images" : "labels", "-."[spelling], (int)kind);
    static const char *const places[] = {"", "/raw", "/MNIST/raw", NULL};
    for (const char *const *place = places; *place; place++) {
        char full[PATH_CAPACITY];
        if (snprintf(full, sizeof full, "%s%s", folder, *place) < PATH_CAPACITY &&
            find_in(full, names, path))
            return;
    }
    die("%s is missing: it is not in '%s', nor in raw/ or MNIST/raw/ there, gzipped or not",
        names[0], folder);
}

struct dataset dataset_load(const char *folder, const char *part) {
    char images_path[PATH_CAPACITY], labels_path[PATH_CAPACITY];
    find_file(folder, part, IDX_IMAGES, images_path);
    find_file(folder, part, IDX_LABELS, labels_path);
    struct idx images = idx_read(images_path, IDX_IMAGES),
               labels = idx_read(labels_path, IDX_LABELS);

    int64_t count = images.sizes[0];
    if (images.sizes[1] != SIDE || images.sizes[2] != SIDE)
        die("'%s' holds images of %" PRId64 " x %" PRId64 ", not 28 x 28", images_path,
            images.sizes[1], images.sizes[2]);
    if (count == 0)
        die("'%s' holds no images", images_path);
    if (labels.sizes[0] != count)
        die("'%s' holds %" PRId64 " images, but '%s' holds %" PRId64 " labels", images_path, count,
            labels_path, labels.sizes[0]);

    int64_t *order = resize(NULL, (size_t)count * sizeof *order);
    for (int64_t i = 0; i < count; i++) {
        if (labels.bytes[i] >= CLASSES)
            die("'%s' holds the label %d at position %" PRId64 "; labels are 0 to 9", labels_path,
                labels.bytes[i], i);
        order[i] = i;
    }
    return (struct dataset){
        .count = count, .pixels = images.bytes, .labels = labels.bytes, .order = order};
}

/* SplitMix64, because rand() differs between systems. */
static uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

void dataset_shuffle(struct dataset *dataset) {
    for (int64_t last = dataset->count - 1; last > 0; last--) {
        uint64_t chosen = next_random(&dataset->random_state) % (uint64_t)(last + 1);
        int64_t sample = dataset->order[chosen];
        dataset->order[chosen] = dataset->order[last];
        dataset->order[last] = sample;
    }
}

struct batch dataset_batch(struct dataset *dataset, int64_t first, int64_t count,
                           ag_device *device) {
    if (count > dataset->count - first)
        count = dataset->count - first;
    if (count > dataset->staging_capacity) {
        dataset->staged_images = resize(dataset->staged_images, (size_t)count * PIXELS);
        dataset->staged_labels = resize(dataset->staged_labels, (size_t)count * sizeof(int64_t));
        dataset->staging_capacity = count;
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t sample = dataset->order[first + i];
        memcpy(dataset->staged_images + i * PIXELS, dataset->pixels + sample * PIXELS, PIXELS);
        dataset->staged_labels[i] = dataset->labels[sample];
    }
    struct batch batch = {.count = count};
    batch.images =
        ag_from_data(device, AG_UINT8, AG_DIMS(count, 1, SIDE, SIDE), dataset->staged_images);
    batch.labels = ag_from_data(device, AG_INT64, AG_DIMS(count), dataset->staged_labels);
    return batch;
}

void dataset_free(struct dataset *dataset) {
    free(dataset->pixels);
    free(dataset->labels);
    free(dataset->order);
    free(dataset->staged_images);
    free(dataset->staged_labels);
}
