/* Objective-C from C, with no header or library of Apple's at build time. */
#ifndef ANYGPU_BACKENDS_METAL_OBJC_H
#define ANYGPU_BACKENDS_METAL_OBJC_H

#include "base/error.h"

#include <stdint.h>

typedef struct objc_object *id;
typedef struct objc_selector *SEL;
typedef signed char BOOL; /* bool on arm64, which is passed alike */
typedef long NSInteger;
typedef unsigned long NSUInteger;

typedef struct {
    NSInteger major, minor, patch;
} NSOperatingSystemVersion;

typedef struct {
    NSUInteger width, height, depth;
} MTLSize;

/* Each message has objc_msgSend under its exact prototype, since arm64 passes the arguments of a
 * variadic function elsewhere. None returns a struct, which x86-64 has another function for. */
extern struct objc {
    id (*class_named)(const char *name);
    SEL (*selector_named)(const char *name);
    void *(*push_pool)(void);
    void (*pop_pool)(void *pool);
    id (*copy_all_devices)(void);
#define MESSAGE(name, selector_name, result, ...)                                                  \
    struct {                                                                                       \
        result (*send)(id, SEL, ##__VA_ARGS__);                                                    \
        SEL selector;                                                                              \
    } name; /* NOLINT(bugprone-macro-parentheses) */
#include "backends/metal/messages.def"
} objc;

/* SEND(device, new_buffer, bytes, options). An autorelease pool must be in place. */
#define SEND(receiver, ...) SEND_NAMED(receiver, __VA_ARGS__) /* so that it may be nested */
#define SEND_NAMED(receiver, name, ...) objc.name.send(receiver, objc.name.selector, ##__VA_ARGS__)

/* Puts a pool in place until the end of the block, however that is left. */
#define AUTORELEASE_POOL                                                                           \
    __attribute__((cleanup(objc_drain), unused)) void *const autorelease_pool = objc.push_pool()
static inline void objc_drain(void *const *pool) { objc.pop_pool(*pool); }

/* Fills `objc`. Any thread may call it, any number of times. */
ag_status objc_load(void);
/* Loads Metal Performance Shaders, which is slow the first time. */
bool objc_load_shaders(void);

/* The results of these two last as long as the autorelease pool. */
id objc_string(const char *text);
const char *objc_text(id string);
const char *objc_error_text(id error);

#endif
