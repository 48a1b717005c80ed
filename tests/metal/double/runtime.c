#include "runtime.h"

#include "inspection.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC = 0x6f626a63, POOL_CAPACITY = 1024 };

static const struct method root_methods[] = {
    METHOD("retain", "@", retain), METHOD("release", "v", release), {0}};
static const struct class root_class = {"NSObject", root_methods};

static const struct class *const classes[] = {&root_class,
                                              &string_factory,
                                              &string_class,
                                              &process_factory,
                                              &process_class,
                                              &options_factory,
                                              &options_class,
                                              &descriptor_factory,
                                              &descriptor_class,
                                              &matrix_factory,
                                              &matrix_class,
                                              &multiplication_factory,
                                              &multiplication_class,
                                              &array_class,
                                              &error_class,
                                              &device_class,
                                              &buffer_class,
                                              &library_class,
                                              &function_class,
                                              &pipeline_class,
                                              &queue_class,
                                              &command_buffer_class,
                                              &compute_encoder_class,
                                              &blit_encoder_class,
                                              NULL};

/* No object's memory is ever reused, so that a message to a dead one is always noticed. */
static struct object *_Atomic newest;

/* A thread's pools form one stack of objects, in which NULL marks where each pool begins. */
static _Thread_local struct object *pooled[POOL_CAPACITY];
static _Thread_local int pooled_count;

void violation(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("Metal double: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *create(const struct class *class, size_t bytes) {
    struct object *object = calloc(1, bytes);
    REQUIRE(object, "out of memory");
    object->magic = MAGIC;
    object->class = class;
    object->references = 1;
    object->older = atomic_exchange(&newest, object);
    return object;
}

static struct object *living(void *pointer, const char *use) {
    struct object *object = pointer;
    REQUIRE(object && object->magic == MAGIC, "%s: %p is not an object", use, pointer);
    REQUIRE(object->references > 0, "%s: the %s has been freed", use, object->class->name);
    return object;
}

void *expect(void *object, const struct class *class) {
    const struct class *actual = living(object, class->name)->class;
    REQUIRE(actual == class, "a %s was passed for a %s", actual->name, class->name);
    return object;
}

void *retain(void *object) {
    living(object, "retain")->references++;
    return object;
}

void release(void *pointer) {
    struct object *object = pointer;
    if (object && --living(object, "release")->references == 0 && object->class->destroy)
        object->class->destroy(object);
}

static void push(struct object *object) {
    REQUIRE(pooled_count < POOL_CAPACITY, "an autorelease pool is never drained");
    pooled[pooled_count++] = object;
}

void *autorelease(void *object) {
    push(object);
    return object;
}

EXPORTED void *objc_autoreleasePoolPush(void) {
    push(NULL);
    return &pooled[pooled_count - 1];
}

EXPORTED void objc_autoreleasePoolPop(void *pool) {
    int start = pooled_count - 1;
    while (start >= 0 && pooled[start])
        start--;
    REQUIRE(start >= 0 && pool == &pooled[start], "the pool is not this thread's innermost");
    while (pooled_count > start)
        release(pooled[--pooled_count]);
}

static const struct method *method_of(const struct class *class, const char *selector) {
    for (const struct method *method = class->methods; method->selector; method++)
        if (strcmp(method->selector, selector) == 0)
            return method;
    return NULL;
}

static const struct method *any_method(const char *selector) {
    const struct method *method = NULL;
    for (const struct class *const *class = classes; *class && !method; class ++)
        method = method_of(*class, selector);
    return method;
}

EXPORTED SEL sel_registerName(const char *name) {
    const struct method *method = any_method(name);
    REQUIRE(method, "no class has the selector %s", name);
    return method->selector;
}

EXPORTED void *objc_getClass(const char *name) {
    static struct object factories[] = {
        {MAGIC, 1, &string_factory},  {MAGIC, 1, &process_factory},
        {MAGIC, 1, &options_factory}, {MAGIC, 1, &descriptor_factory},
        {MAGIC, 1, &matrix_factory},  {MAGIC, 1, &multiplication_factory}};
    for (size_t i = 0; i < sizeof factories / sizeof *factories; i++)
        if (strcmp(factories[i].class->name, name) == 0)
            return &factories[i];
    return NULL;
}

static void ignore_message(void) {}

/* Any of Apple's methods may autorelease something of its own, so each needs a pool. */
__attribute__((used)) static void (*find_function(void *receiver, SEL selector))(void) {
    if (!receiver && strcmp(selector, "release") == 0)
        return ignore_message;
    const struct class *class = living(receiver, selector)->class;
    REQUIRE(pooled_count > 0, "%s: no autorelease pool is in place", selector);
    const struct method *method = method_of(class, selector);
    method = method ? method : method_of(&root_class, selector);
    REQUIRE(method, "a %s does not answer %s", class->name, selector);
    return method->function;
}

/* Like Apple's, it jumps to the method with the caller's registers and stack as they were. So a
 * call through the wrong prototype delivers the wrong arguments. No method takes more than two
 * floats. */
__asm__(".pushsection .text\n"
        ".globl objc_msgSend\n"
        ".type objc_msgSend, @function\n"
        "objc_msgSend:\n"
        "    push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rax\n"
        "    sub $16, %rsp; movsd %xmm0, (%rsp); movsd %xmm1, 8(%rsp)\n"
        "    call find_function\n"
        "    movsd (%rsp), %xmm0; movsd 8(%rsp), %xmm1; add $16, %rsp\n"
        "    mov %rax, %r11\n"
        "    pop %rax; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi\n"
        "    jmp *%r11\n"
        ".popsection");

EXPORTED const char *metal_double_signature(const char *selector) {
    const struct method *method = any_method(selector);
    return method ? method->signature : NULL;
}

EXPORTED int metal_double_live_objects(void) {
    int count = 0;
    for (const struct object *object = newest; object; object = object->older)
        count += object->references > 0;
    return count;
}

__attribute__((destructor)) static void check_for_leaks(void) {
    REQUIRE(pooled_count == 0, "an autorelease pool was left open");
    for (const struct object *object = newest; object; object = object->older)
        REQUIRE(!object->references || !object->class->short_lived, "a %s has leaked",
                object->class->name);
}
