#include "checked.h"

#include "die.h"
#include "flags.h"

void check(ag_status status) {
    if (status != AG_OK)
        die("%s", ag_error_message());
}

double take_item(ag_tensor *kept) {
    ag_scope_begin();
    double value = ag_item(kept);
    check(ag_scope_end());
    ag_release(kept);
    return value;
}

uint64_t whole_note(const ag_safetensors *file, const char *key) {
    const char *text = ag_safetensors_note(file, key);
    uint64_t value;
    if (!text || !read_whole_number(text, &value))
        die("that checkpoint is not one of %s's: it does not say its %s", program_name, key);
    return value;
}
