#include "foundation.h"

#include "machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { UTF8_ENCODING = 4 };

struct string *string_of(const char *text) {
    struct string *string = create(&string_class, sizeof *string);
    string->text = strdup(text);
    REQUIRE(string->text, "out of memory");
    return autorelease(string);
}

static struct string *string_with(void *class, SEL selector, const char *text,
                                  NSUInteger encoding) {
    expect(class, &string_factory);
    REQUIRE(text && encoding == UTF8_ENCODING, "%s needs text in UTF-8", selector);
    return string_of(text);
}

static const char *text_of(struct string *string) { return string->text; }

/* Whoever kept the text for longer than its string now reads nonsense. */
static void destroy_string(void *object) {
    struct string *string = object;
    for (volatile char *character = string->text; *character; character++)
        *character = '?';
    free(string->text);
}

const struct class string_factory = {
    "NSString",
    (const struct method[]){METHOD("stringWithCString:encoding:", "@*Q", string_with), {0}}};
const struct class string_class = {"NSString",
                                   (const struct method[]){METHOD("UTF8String", "*", text_of), {0}},
                                   destroy_string, .short_lived = true};

static NSUInteger count_of(struct array *array) { return array->count; }

static void *item_at(struct array *array, SEL selector, NSUInteger position) {
    REQUIRE(position < array->count, "%s %lu is beyond the array's end", selector, position);
    return array->items[position];
}

static void destroy_array(void *object) {
    struct array *array = object;
    for (NSUInteger i = 0; i < array->count; i++)
        release(array->items[i]);
}

static const struct method array_methods[] = {
    METHOD("count", "Q", count_of), METHOD("objectAtIndex:", "@Q", item_at), {0}};
const struct class array_class = {"NSArray", array_methods, destroy_array, .short_lived = true};

struct error {
    struct object object;
    NSInteger code;
    struct string *description;
};

struct error *error_of(NSInteger code, const char *description) {
    struct error *error = create(&error_class, sizeof *error);
    error->code = code;
    error->description = retain(string_of(description));
    return autorelease(error);
}

static NSInteger code_of(struct error *error) { return error->code; }
static struct string *description_of(struct error *error) { return error->description; }
static void destroy_error(void *error) { release(((struct error *)error)->description); }

static const struct method error_methods[] = {
    METHOD("code", "q", code_of), METHOD("localizedDescription", "@", description_of), {0}};
const struct class error_class = {"NSError", error_methods, destroy_error, .short_lived = true};

struct version {
    NSInteger major, minor, patch;
};

static void *process_info(void) {
    return autorelease(create(&process_class, sizeof(struct object)));
}

static BOOL is_at_least(void *process, SEL selector, struct version version) {
    expect(process, &process_class);
    REQUIRE(version.major >= 10 && version.major < 100 && version.minor >= 0 && version.minor < 20,
            "%s was not given a version", selector);
    const struct machine *machine = this_machine();
    int told = has_fault(OLD_SDK) ? 1016 : machine->major_version * 100 + machine->minor_version;
    return (BOOL)(told >= version.major * 100 + version.minor);
}

static struct string *version_text(void) {
    char text[64];
    snprintf(text, sizeof text, "Version %d.%d (Build %s)", this_machine()->major_version,
             this_machine()->minor_version, has_fault(UPDATED) ? "B" : "A");
    return string_of(text);
}

static const struct method process_methods[] = {
    METHOD("isOperatingSystemAtLeastVersion:", "c{qqq}", is_at_least),
    METHOD("operatingSystemVersionString", "@", version_text),
    {0}};
const struct class process_factory = {
    "NSProcessInfo", (const struct method[]){METHOD("processInfo", "@", process_info), {0}}};
const struct class process_class = {"NSProcessInfo", process_methods};
