#include "backends/metal/objc.h"

#include "base/system.h"

#include <stdlib.h>
#include <string.h>

#define FRAMEWORK(name) "/System/Library/Frameworks/" name ".framework/" name

enum { UTF8_ENCODING = 4 };

struct objc objc;
static bool loaded;

/* Where macOS keeps it, or else along the library path. */
static void *open_library(const char *path) {
    return library_open((const char *const[]){path, strrchr(path, '/') + 1, NULL});
}

static void load(void) {
    void *runtime = open_library("/usr/lib/libobjc.A.dylib");
    if (!runtime || !open_library(FRAMEWORK("Foundation")))
        return;
    /* With the screen on, macOS 26 ends sustained work unless its driver finds this, which is
     * undocumented. */
    setenv("AGX_RELAX_CDM_CTXSTORE_TIMEOUT", "1", 0);
    /* Apple asks programs without windows to load it before they look for a GPU. */
    open_library(FRAMEWORK("CoreGraphics"));
    void *metal = open_library(FRAMEWORK("Metal"));
    void (*send)(void);
    loaded = metal && library_function(metal, "MTLCopyAllDevices", &objc.copy_all_devices) &&
             library_function(runtime, "objc_getClass", &objc.class_named) &&
             library_function(runtime, "sel_registerName", &objc.selector_named) &&
             library_function(runtime, "objc_autoreleasePoolPush", &objc.push_pool) &&
             library_function(runtime, "objc_autoreleasePoolPop", &objc.pop_pool) &&
             library_function(runtime, "objc_msgSend", &send);
    if (!loaded)
        return;
#define MESSAGE(name, selector_name, ...)                                                          \
    memcpy(&objc.name.send, &send, sizeof send);                                                   \
    objc.name.selector = objc.selector_named(selector_name);
#include "backends/metal/messages.def"
}

ag_status objc_load(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return loaded ? AG_OK : FAIL(AG_UNAVAILABLE, "Metal needs macOS");
}

bool objc_load_shaders(void) { return open_library(FRAMEWORK("MetalPerformanceShaders")); }

id objc_string(const char *text) {
    return SEND(objc.class_named("NSString"), string, text, UTF8_ENCODING);
}

const char *objc_text(id string) {
    const char *text = string ? SEND(string, characters) : NULL;
    return text ? text : "";
}

const char *objc_error_text(id error) {
    return error ? objc_text(SEND(error, description)) : "Metal gave no reason";
}
