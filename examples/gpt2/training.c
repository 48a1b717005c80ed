#include "training.h"

#include "folder.h"
#include "output.h"
#include "support/checked.h"
#include "support/die.h"
#include "support/progress.h"
#include "support/stopping.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct run {
    const struct options *options;
    struct gpt2 *gpt2;
    ag_optimizer *optimizer;
    struct tokens text;
    int64_t batch, length;
    int64_t step, position; /* the steps that are done, and where in the text the next starts */
    int64_t saved_step;     /* by this process; 0 if none */
};

/* As is usual, biases and norms do not decay. */
static ag_optimizer *create_optimizer(ag_model *model) {
    ag_scope_begin();
    ag_optimizer *optimizer = ag_adamw(model, 0, 0.01, NULL);
    for (int i = 0; i < ag_model_parameter_count(model); i++)
        if (ag_rank(ag_model_parameter(model, i)) < 2)
            ag_set_weight_decay(optimizer, ag_model_parameter(model, i), 0);
    check(ag_scope_end());
    return optimizer;
}

/* A window has one token more than its length: the answer to the last. */
static ag_tensor *next_windows(struct run *run) {
    size_t window_bytes = (size_t)(run->length + 1) * sizeof(int64_t);
    char *windows = resize(NULL, (size_t)run->batch * window_bytes);
    for (int64_t row = 0; row < run->batch; row++, run->position += run->length) {
        if (run->position >= run->text.count - 1)
            run->position = 0;
        if (run->position >= run->text.count - run->length) /* the last one ends with the text */
            run->position = run->text.count - run->length - 1;
        memcpy(windows + (size_t)row * window_bytes, run->text.items + run->position, window_bytes);
    }
    ag_tensor *tensor =
        ag_from_data(run->gpt2->device, AG_INT64, AG_DIMS(run->batch, run->length + 1), windows);
    free(windows);
    return tensor;
}

/* Returns the loss. */
static double take_step(struct run *run) {
    ag_optimizer *optimizer = run->optimizer;
    ag_scope_begin();
    ag_autocast(run->options->dtype);
    ag_set_learning_rate(optimizer, ag_scheduled_rate(&run->options->schedule, run->step++));
    ag_tensor *loss = ag_keep(gpt2_loss(run->gpt2, next_windows(run)));
    ag_backward(run->options->dtype == AG_FLOAT16 ? ag_scale_loss(optimizer, loss) : loss);
    ag_clip_gradients(optimizer, 1);
    ag_step(optimizer);
    ag_zero_grad(optimizer);
    check(ag_scope_end());
    return take_item(loss);
}

static void save(struct run *run) {
    if (run->step == run->saved_step)
        return;
    run->saved_step = run->step;
    char *checkpoint = formatted("%s/" CHECKPOINT, run->options->output);
    char *weights = formatted("%s/" WEIGHTS, run->options->output);
    char *step = formatted("%" PRId64, run->step), *position = formatted("%" PRId64, run->position);
    check(ag_checkpoint_save(run->gpt2->model, run->optimizer, checkpoint,
                             (ag_note[]){{"step", step}, {"position", position}}, 2));
    check(ag_model_save(run->gpt2->model, weights));
    free(checkpoint);
    free(weights);
    free(step);
    free(position);
}

static void resume(struct run *run) {
    char *path = formatted("%s/" CHECKPOINT, run->options->output);
    ag_scope_begin();
    ag_safetensors *file = ag_safetensors_open(path);
    ag_checkpoint_load(run->gpt2->model, run->optimizer, file);
    check(ag_scope_end());
    run->step = (int64_t)(whole_note(file, "step") & INT64_MAX);
    run->position = (int64_t)(whole_note(file, "position") & INT64_MAX);
    ag_safetensors_close(file);
    free(path);
}

static void show_progress(const struct run *run, double loss, double step_seconds) {
    int64_t steps = run->options->schedule.steps;
    bool on_terminal = isatty(STDOUT_FILENO);
    printf("%sstep %" PRId64 "/%" PRId64 "  ", on_terminal ? NEW_BAR : "", run->step, steps);
    if (on_terminal)
        print_bar(run->step, steps);
    printf("loss %.5f  %.0f tokens/s  %.0f s left%s", loss,
           (double)(run->batch * run->length) / step_seconds,
           (double)(steps - run->step) * step_seconds, on_terminal ? "" : "\n");
    fflush(stdout);
}

static void train(struct run *run) {
    const struct options *options = run->options;
    defer_stops();
    while (run->step < options->schedule.steps && !is_stopping()) {
        double started = seconds_now(), loss = take_step(run), seconds = seconds_now() - started;
        if (is_stopping() && isfinite(loss))
            save(run);
        show_progress(run, loss, seconds);
        if (!isfinite(loss))
            die("the loss is no longer a number, so this step is not saved; try a lower --rate");
        if (run->step % (int64_t)options->save_every == 0)
            save(run);
    }
    save(run);
    if (isatty(STDOUT_FILENO))
        putchar('\n');
}

bool fine_tune(const struct options *options, struct gpt2_config config, struct tokens text) {
    struct run run = {options, .text = text, (int64_t)options->batch, (int64_t)options->length};
    if (text.count < 2)
        die("'%s' has too little text to learn from", options->train);
    if (run.length >= text.count)
        run.length = text.count - 1;
    if (run.length > config.context)
        die("--length may be %" PRId64 " at most, which is the model's context", config.context);
    if (options->dropout >= 0)
        config.dropout = (struct dropout){options->dropout, options->dropout, options->dropout};
    outlive_output();
    output_check(options);
    run.gpt2 = folder_read_model(options->model, &config, AG_FLOAT32);
    run.optimizer = create_optimizer(run.gpt2->model);
    if (options->resume)
        resume(&run);
    output_prepare(options, run.gpt2->model);

    printf("Training on %s (%s), with %" PRId64 " tokens\n", ag_device_name(run.gpt2->device),
           ag_device_description(run.gpt2->device), text.count);
    fflush(stdout);
    train(&run);
    bool is_done = run.step >= options->schedule.steps;
    printf("Saved step %" PRId64 " in '%s'%s\n", run.step, options->output,
           is_done ? "" : "; add --resume to go on");
    ag_optimizer_free(run.optimizer);
    gpt2_free(run.gpt2);
    return is_done;
}
