#include "machine.h"

#include "runtime.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MEGABYTES(count) ((uint64_t)(count) << 20)

static const struct machine machines[] = {
    {"m1", 14, 6, 0x30001, {{"Apple M1", true, true, false, 32, MEGABYTES(5461), MEGABYTES(4096)}}},
    {"radeon",
     12,
     7,
     0x20004,
     {{"Intel(R) HD Graphics 630", false, true, true, 16, MEGABYTES(1536), MEGABYTES(1024)},
      {"AMD Radeon Pro 555", false, false, false, 64, MEGABYTES(2048), MEGABYTES(1024)}}},
};

static struct machine machine;
static bool faults[FAULT_COUNT];

static bool is_word(const char *text, const char *word) {
    return strcspn(text, ",") == strlen(word) && strncmp(text, word, strlen(word)) == 0;
}

static void read_word(const char *word) {
#define AS_NAME(constant, name) name,
    static const char *const fault_names[] = {FAULTS(AS_NAME)};
    for (size_t i = 0; i < sizeof machines / sizeof *machines; i++) {
        if (is_word(word, machines[i].name)) {
            machine = machines[i];
            return;
        }
    }
    int fault = 0;
    while (fault < FAULT_COUNT && !is_word(word, fault_names[fault]))
        fault++;
    REQUIRE(fault < FAULT_COUNT, "METAL_DOUBLE has an unknown word at '%s'", word);
    faults[fault] = true;
}

static void read_environment(void) {
    machine = machines[0];
    for (const char *rest = getenv("METAL_DOUBLE"); rest && *rest; rest += *rest == ',') {
        read_word(rest);
        rest += strcspn(rest, ",");
    }
    if (faults[OLD_SYSTEM])
        machine.major_version = 12, machine.minor_version = 2;
    if (faults[NO_DEVICE])
        machine.gpus[0].name = NULL;
}

const struct machine *this_machine(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    return &machine;
}

bool has_fault(enum fault fault) { return this_machine() && faults[fault]; }
