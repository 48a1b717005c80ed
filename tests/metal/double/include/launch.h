/* What passes between the double and a compiled kernel. It is both C and C++, and includes nothing,
 * since every kernel's compilation pays for it. */
#ifndef METAL_DOUBLE_LAUNCH_H
#define METAL_DOUBLE_LAUNCH_H

enum { BUFFER_SLOTS = 31, THREADGROUP_BYTES = 32768, MOST_THREADS = 1024, EXCHANGED_WORDS = 4 };

/* What a kernel's declaration asks for. */
struct reflection {
    unsigned slot_bytes[BUFFER_SLOTS]; /* of the type that each points to; 0 if there is none */
    unsigned most_threads;
};

struct lane_words {
    unsigned words[EXCHANGED_WORDS];
};

struct launch {
    char *slots[BUFFER_SLOTS];
    unsigned thread_number; /* the one that is running */
    unsigned threads, simd_width;
    unsigned group[3], groups[3];
    char *threadgroup_end;      /* its variable lies just before this */
    unsigned threadgroup_bytes; /* set by the kernel */
    int wrong_shuffles, wrong_tiles, wrong_halves, loses_first_thread;

    void (*barrier)(void);
    /* Waits for the SIMD-group, and gives what each of its lanes has offered. */
    const struct lane_words *(*exchange)(const struct lane_words *offered);
};

#endif
