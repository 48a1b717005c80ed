/* Which devices a process uses: those that ANYGPU_DEVICE names, or else the best that works. A
 * route that is not given a number brings that device's peers along. Only the first is opened
 * unasked. */
#include "routes/routes.h"

#include "base/arithmetic.h"
#include "base/system.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The one that most GPUs of this system have. */
#ifdef __APPLE__
#define OPEN_USUAL_ROUTE metal_open
#else
#define OPEN_USUAL_ROUTE vulkan_open
#endif

struct choice {
    const struct route *route;
    int number;
};

struct choices {
    int count;
    struct choice items[MAX_CHOSEN_DEVICES];
};

static const struct choices *_Atomic chosen;
static ag_device *_Atomic default_device;

static ag_status parse_name(const char *name, size_t length, struct choice *choice) {
    size_t letters = strcspn(name, ":,");
    const char *end = name + letters;
    choice->number = 0;
    if (*end == ':' && isdigit((unsigned char)end[1]))
        choice->number = (int)smaller(strtol(end + 1, (char **)&end, 10), INT32_MAX);
    for (int i = 0; end == name + length && (choice->route = routes_at(i)); i++)
        if (strlen(choice->route->name) == letters &&
            strncmp(choice->route->name, name, letters) == 0)
            return AG_OK;
    return FAIL(
        AG_INVALID_ARGUMENT,
        "'%.*s' is not a device; use metal, cuda, vulkan or cpu, with :N for another of them",
        (int)smaller((int64_t)length, 40), name);
}

static ag_status parse_list(const char *names, struct choices *list) {
    for (const char *name = names;; name++) {
        if (list->count == MAX_CHOSEN_DEVICES)
            return FAIL(AG_INVALID_ARGUMENT, "%d devices at most may be named", MAX_CHOSEN_DEVICES);
        size_t length = strcspn(name, ",");
        struct choice *choice = &list->items[list->count++];
        TRY(parse_name(name, length, choice));
        for (const struct choice *other = list->items; other < choice; other++)
            if (other->route == choice->route && other->number == choice->number)
                return FAIL(AG_INVALID_ARGUMENT, "'%.*s' is named twice", (int)length, name);
        name += length;
        if (!*name)
            return AG_OK;
    }
}

static ag_status open_choice(struct choice choice, ag_device **device) {
    ag_status status = routes_try(choice.route, &(struct backend_request){choice.number}, device);
    if (status == AG_OK)
        return AG_OK;
    return choice.number
               ? FAIL(status, "cannot use %s:%d: %s", choice.route->name, choice.number,
                      ag_error_message())
               : FAIL(status, "cannot use %s: %s", choice.route->name, ag_error_message());
}

ag_status routes_open(const char *name, ag_device **device) {
    struct choice choice;
    TRY(parse_name(name, strlen(name), &choice));
    return open_choice(choice, device);
}

static void add_peers(struct choices *list, const ag_device *first) {
    for (int peer = 1; peer <= stream_backend(first->stream)->peers && peer < MAX_CHOSEN_DEVICES;
         peer++)
        list->items[list->count++] = (struct choice){list->items[0].route, first->number + peer};
}

static ag_status choose_named(const char *names, struct choices *list) {
    ag_device *first;
    TRY(parse_list(names, list));
    TRY(open_choice(list->items[0], &first));
    if (!strpbrk(names, ":,"))
        add_peers(list, first);
    return AG_OK;
}

static ag_status choose_best(struct choices *list) {
    struct failure likeliest = {0};
    for (int position = 0;; position++) {
        const struct route *route = routes_at(position);
        struct backend_request request = {.hardware_only = route->is_gpu, .found = true};
        for (; request.found; request.number++) {
            request.found = false;
            ag_device *device;
            ag_status status = routes_try(route, &request, &device);
            if (status == AG_OK) {
                *list = (struct choices){1, {{route, request.number}}};
                add_peers(list, device);
            }
            if (status == AG_OK && !route->is_gpu)
                failure_raise(&likeliest); /* the thread's message says why there is no GPU */
            if (status == AG_OK || status == AG_INVALID_ARGUMENT || !route->is_gpu)
                return status;
            if (route->open == OPEN_USUAL_ROUTE)
                failure_capture(&likeliest, status);
            if (request.found)
                notice("passing over %s:%d: %s", route->name, request.number, ag_error_message());
        }
    }
}

/* Threads that race here find the same devices. A lock could be left held by a fork. */
static ag_status choose(void) {
    if (chosen)
        return AG_OK;
    struct choices list = {0};
    const char *names = environment_text("ANYGPU_DEVICE");
    ag_status status = names ? choose_named(names, &list) : choose_best(&list);
    if (status != AG_OK)
        return names ? FAIL(status, "ANYGPU_DEVICE: %s", ag_error_message()) : status;
    struct choices *kept = malloc(sizeof *kept);
    if (!kept)
        return FAIL_HOST_MEMORY();
    *kept = list;
    if (!atomic_compare_exchange_strong(&chosen, &(const struct choices *){NULL}, kept))
        free(kept);
    return AG_OK;
}

ag_status routes_count_chosen(int *count) {
    TRY(choose());
    *count = atomic_load(&chosen)->count;
    return AG_OK;
}

ag_status routes_open_chosen(int index, ag_device **device) {
    TRY(choose());
    return open_choice(atomic_load(&chosen)->items[index], device);
}

ag_status routes_default(ag_device **device) {
    if (!default_device) {
        TRY(routes_open_chosen(0, device));
        atomic_compare_exchange_strong(&default_device, &(ag_device *){NULL}, *device);
    }
    *device = default_device;
    return AG_OK;
}

void routes_set_default(ag_device *device) { default_device = device; }
