/* Runs and fine-tunes GPT-2 from a Hugging Face folder. The network itself is in model.c. */
#include "folder.h"
#include "generation.h"
#include "printer.h"
#include "quantize.h"
#include "support/die.h"
#include "support/progress.h"
#include "training.h"

#include <inttypes.h>
#include <stdlib.h>

/* Each read leaves the device idle for a moment, so they come no faster than the eye needs. */
static void stream_text(struct generation *generation, const struct vocabulary *vocabulary,
                        int64_t most_tokens) {
    const double seconds_between_reads = 0.03;
    int64_t *tokens = resize(NULL, (size_t)most_tokens * sizeof *tokens);
    struct printer printer = {0};
    for (int64_t printed = 0, burst = 1; printed < most_tokens;) {
        double started = seconds_now();
        generation_advance(generation,
                           burst < most_tokens - printed ? burst : most_tokens - printed);
        generation_read(generation, tokens);
        for (; printed < generation->count; printed++) {
            if (tokens[printed] == generation->gpt2->config.end_of_text)
                most_tokens = printed;
            if (printed < most_tokens)
                printer_add(&printer, vocabulary->words[tokens[printed]]);
        }
        fflush(stdout);
        burst *= 2 * (seconds_now() - started) < seconds_between_reads ? 2 : 1;
    }
    printer_end(&printer);
    putchar('\n');
    free(tokens);
}

static void continue_text(const struct options *options, const struct gpt2_config *config,
                          const struct vocabulary *vocabulary, struct tokens *prompt) {
    enum { USUAL_TOKENS = 64 };
    if (prompt->count == 0)
        tokens_add(prompt, config->start_of_text);
    int64_t room = config->context - prompt->count, tokens = (int64_t)options->tokens;
    if (room < 1 || tokens > room)
        die("the model's context is %" PRId64 " tokens, and the prompt takes %" PRId64
            "; shorten it%s",
            config->context, prompt->count, room < 1 ? "" : ", or ask for fewer --tokens");
    if (tokens == 0)
        tokens = room < USUAL_TOKENS ? room : USUAL_TOKENS;

    struct gpt2 *gpt2 = folder_read_model(options->model, config, options->dtype);
    if (options->quantize)
        gpt2_quantize(gpt2, options->quantize);
    struct sampling sampling = {options->temperature, (int64_t)options->top_k};
    struct generation generation =
        generation_begin(gpt2, prompt->items, prompt->count, tokens, sampling);
    fputs(options->prompt, stdout);
    fflush(stdout);
    stream_text(&generation, vocabulary, tokens);
    generation_end(&generation);
    gpt2_free(gpt2);
}

int main(int argc, char **argv) {
    struct options options = options_parse(argc, argv);
    struct gpt2_config config = folder_read_config(options.model);
    struct vocabulary vocabulary = vocabulary_read(options.model, config.vocabulary);
    const char *path = options.train ? options.train : options.tokenize;
    char *contents = path ? read_text(path).items : NULL;
    struct tokens text = tokenize(&vocabulary, path ? contents : options.prompt);
    free(contents);

    ag_seed(options.seed);
    bool is_done = true;
    if (options.prompt)
        continue_text(&options, &config, &vocabulary, &text);
    else if (options.train)
        is_done = fine_tune(&options, config, text);
    else
        for (int64_t i = 0; i < text.count; i++)
            printf("%" PRId64 "%c", text.items[i], i + 1 < text.count ? ' ' : '\n');
    free(text.items);
    vocabulary_free(&vocabulary);
    finish_file(stdout, "standard output");
    return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
