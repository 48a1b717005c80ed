/* A stand-in for the Objective-C runtime. Where Apple's would crash, leak or let a mistake pass,
 * this one names the mistake and aborts. */
#ifndef METAL_DOUBLE_RUNTIME_H
#define METAL_DOUBLE_RUNTIME_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))

typedef long NSInteger;
typedef unsigned long NSUInteger;
typedef signed char BOOL;
typedef const char *SEL;

/* `signature` is Apple's, in Objective-C's type encoding: the result, then the arguments that
 * follow the receiver and the selector. */
struct method {
    const char *selector, *signature;
    void (*function)(void);
};
#define METHOD(selector, signature, function)                                                      \
    { selector, signature, (void (*)(void))(function) }

struct object {
    unsigned magic;
    atomic_int references;
    const struct class *class;
    struct object *older;
};

struct class {
    const char *name;
    const struct method *methods; /* up to one without a selector */
    void (*destroy)(void *object);
    bool short_lived; /* one that is alive at exit has leaked */
};

/* The first of each pair answers messages to the class itself. */
extern const struct class string_factory, string_class, process_factory, process_class,
    options_factory, options_class, descriptor_factory, descriptor_class, matrix_factory,
    matrix_class, multiplication_factory, multiplication_class;
extern const struct class array_class, error_class, device_class, buffer_class, library_class,
    function_class, pipeline_class, queue_class, command_buffer_class, compute_encoder_class,
    blit_encoder_class;

_Noreturn void violation(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define REQUIRE(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))

/* A zeroed object with one reference. Its first member is a `struct object`. */
void *create(const struct class *class, size_t bytes);
/* An argument that must be a live object of this class. */
void *expect(void *object, const struct class *class);
void *retain(void *object);
void release(void *object);
void *autorelease(void *object);

#endif
