/* The example's command line. Zero bytes part the words. */
#include "../../examples/mnist/options.h"
#include "input.h"
#include "leaving.h"

#include <getopt.h>

enum { MOST_WORDS = 16 };

static void try_words(int count, char **words) {
    optind = 0; /* starts getopt afresh */
    (void)getopt(1, words, "+");
    if (setjmp(leaving) == 0) {
        struct options options = options_parse(count, words);
        REQUIRE(options.data && options.epochs >= 1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = text_of(data, size), *words[MOST_WORDS + 1] = {"mnist"};
    int count = 1;
    for (char *word = text; word < text + size && count < MOST_WORDS; word += strlen(word) + 1)
        words[count++] = word;
    try_words(count, words);
    free(text);
    return 0;
}
