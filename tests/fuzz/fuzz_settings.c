/* The text that a user gives: variables, device names, and names that go into JSON. */
#include "input.h"

#include "base/system.h"
#include "base/text.h"
#include "base/utf8.h"
#include "routes/routes.h"
#include "stream/fallbacks.h"

static void check_refusal(ag_status status) {
    REQUIRE(status == AG_OK || *ag_error_message());
    set_error_message("%s", "");
}

static void check_json(const char *text) {
    struct text json = {0};
    text_append_json(&json, text);
    const char *next = json.characters.items, *end = next + json.characters.count - 1;
    REQUIRE(*next++ == '"' && *end == '"');
    while (next < end) {
        REQUIRE((unsigned char)*next >= ' ' && *next != '"' && utf8_character_bytes(next) > 0);
        next += *next == '\\' ? 2 : utf8_character_bytes(next);
    }
    REQUIRE(next == end);
    text_free(&json);
}

static void check_numbers(const char *text) {
    int64_t bytes = 0, again = 0;
    if (size_from_text(text, &bytes) && bytes < 1LL << 61) {
        REQUIRE(bytes > 0 && size_from_text(size_text(bytes | 1024).text, &again));
        REQUIRE(llabs(again - (bytes | 1024)) <= (bytes | 1024) / 16);
    }
    int number = 1;
    check_refusal(environment_integer("ANYGPU_FALLBACK", 1, 256, &number));
    REQUIRE(number >= 1 && number <= 256);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static char setting[256]; /* setenv would keep every value */
    char *text = text_of(data, size);
    ag_device *device;
    check_refusal(routes_open(text, &device));
    check_json(text);
    snprintf(setting, sizeof setting, "ANYGPU_FALLBACK=%s", text);
    putenv(setting);
    check_numbers(text);
    check_refusal(fallbacks_start());
    unsetenv("ANYGPU_FALLBACK");
    free(text);
    return 0;
}
