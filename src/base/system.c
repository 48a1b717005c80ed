#include "base/system.h"

#include "base/text.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifndef __APPLE__
#include <sys/syscall.h>
#endif

enum { SPIN_NANOSECONDS = 300000, ROUNDS_BETWEEN_YIELDS = 64, THREAD_STACK_BYTES = 8 << 20 };

const char *environment_text(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

ag_status environment_integer(const char *name, int low, int high, int *value) {
    const char *text = environment_text(name);
    if (!text)
        return AG_OK;
    char *end;
    long number = strtol(text, &end, 10);
    if (*end || number < low || number > high)
        return FAIL(AG_INVALID_ARGUMENT, "%s must be a whole number from %d to %d, not '%s'", name,
                    low, high, text);
    *value = (int)number;
    return AG_OK;
}

ag_status environment_size(const char *name, int64_t *bytes) {
    const char *text = environment_text(name);
    return !text || size_from_text(text, bytes)
               ? AG_OK
               : FAIL(AG_INVALID_ARGUMENT, "%s must be a size such as 512M or 1.5G, not '%.40s'",
                      name, text);
}

int processor_count(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
#endif
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (int)count : 1;
}

int64_t host_memory_bytes(void) { return (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

void *library_open(const char *const *names) {
    void *library = NULL;
    for (; *names && !library; names++)
        library = dlopen(*names, RTLD_NOW | RTLD_LOCAL);
    return library;
}

bool library_function(void *library, const char *name, void *destination) {
    void *address = dlsym(library, name);
    memcpy(destination, &address, sizeof address);
    return address != NULL;
}

ag_status thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
    sigset_t every, previous;
    sigfillset(&every);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES); /* shader compilers recurse */

    pthread_sigmask(SIG_SETMASK, &every, &previous);
    int error = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return error ? FAIL(AG_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error)) : AG_OK;
}

static int64_t clock_nanoseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

double clock_seconds(void) { return (double)clock_nanoseconds() * 1e-9; }

bool is_main_thread(void) {
#ifdef __APPLE__
    return pthread_main_np();
#else
    return syscall(SYS_gettid) == getpid();
#endif
}

static void call_handler(void *handler) { ((void (*)(void))handler)(); }

/* `exit` begins with the destructors of its own thread's variables. */
void at_exit_first(void (*handler)(void)) {
    static char in_this_library;
    int (*add_destructor)(void (*)(void *), void *, void *);
    if (is_main_thread() &&
        (library_function(RTLD_DEFAULT, "__cxa_thread_atexit_impl", &add_destructor) ||
         library_function(RTLD_DEFAULT, "_tlv_atexit", &add_destructor)))
        add_destructor(call_handler, (void *)handler, &in_this_library);
    atexit(handler);
}

#ifdef __GLIBC__
static void call_with_status(int status, void *handler) { ((void (*)(int))handler)(status); }

bool at_exit_with_status(void (*handler)(int status)) {
    return on_exit(call_with_status, (void *)handler) == 0;
}
#else
bool at_exit_with_status(void (*handler)(int status)) {
    (void)handler;
    return false;
}
#endif

bool spin_again(struct spin *spin) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    if (++spin->rounds % ROUNDS_BETWEEN_YIELDS != 0)
        return true;
    sched_yield(); /* the thread that we wait for may need this core */
    int64_t now = clock_nanoseconds();
    if (!spin->deadline)
        spin->deadline = now + SPIN_NANOSECONDS;
    return now < spin->deadline;
}
