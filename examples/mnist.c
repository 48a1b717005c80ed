/* Trains the two-convolution MNIST classifier of PyTorch's examples. */
#include "mnist/curve.h"
#include "mnist/dataset.h"
#include "mnist/report.h"
#include "support/checked.h"
#include "support/die.h"
#include "support/files.h"
#include "support/stopping.h"

#include <anygpu/anygpu.h>
#include <inttypes.h>
#include <stdlib.h>

enum { BATCH = 64, TEST_BATCH = 1000, LOG_INTERVAL = 10 };

struct net {
    ag_layer *conv1, *conv2, *fc1, *fc2;
};

static struct net build(ag_model *model) {
    struct net net;
    net.conv1 = ag_conv2d_layer(model, "conv1", 1, 10, AG_DIMS(5), NULL);
    net.conv2 = ag_conv2d_layer(model, "conv2", 10, 20, AG_DIMS(5), NULL);
    net.fc1 = ag_linear_layer(model, "fc1", 320, 50);
    net.fc2 = ag_linear_layer(model, "fc2", 50, 10);
    return net;
}

static ag_tensor *normalize(ag_tensor *pixels) {
    return ag_div(ag_sub(ag_div(pixels, ag_number(255)), ag_number(0.1307)), ag_number(0.3081));
}

static ag_tensor *forward(const struct net *net, ag_tensor *images, bool training) {
    ag_tensor *x = ag_forward(net->conv1, normalize(images));
    x = ag_relu(ag_max_pool2d(x, AG_DIMS(2), NULL));
    x = ag_dropout2d(ag_forward(net->conv2, x), 0.5, training);
    x = ag_relu(ag_max_pool2d(x, AG_DIMS(2), NULL));
    x = ag_view(x, AG_DIMS(-1, 320));
    x = ag_dropout(ag_relu(ag_forward(net->fc1, x)), 0.5, training);
    return ag_log_softmax(ag_forward(net->fc2, x), 1);
}

/* Returns the loss, which the caller releases. */
static ag_tensor *learn(const struct net *net, ag_optimizer *optimizer, struct batch batch) {
    ag_scope_begin();
    ag_zero_grad(optimizer);
    ag_tensor *loss = ag_keep(ag_nll_loss(forward(net, batch.images, true), batch.labels, AG_MEAN));
    ag_backward(loss);
    ag_step(optimizer);
    check(ag_scope_end());
    return loss;
}

/* A step that is recorded once, and replayed for each batch of its size. */
struct recorded_step {
    struct batch batch;
    ag_tensor *loss;
    ag_recording *recording;
};

static void forget_step(struct recorded_step *step) {
    ag_recording_free(step->recording);
    ag_release(step->loss);
    ag_release(step->batch.images);
    ag_release(step->batch.labels);
}

static void load_batch(struct recorded_step *step, const struct net *net, ag_optimizer *optimizer,
                       struct batch batch, ag_device *device) {
    if (batch.count == step->batch.count) {
        ag_copy_(step->batch.images, batch.images);
        ag_copy_(step->batch.labels, batch.labels);
        return;
    }
    forget_step(step);
    step->batch = (struct batch){batch.count, ag_keep(batch.images), ag_keep(batch.labels)};
    ag_capture_begin(device);
    step->loss = learn(net, optimizer, batch);
    step->recording = ag_capture_end(device);
}

static void train(const struct net *net, ag_optimizer *optimizer, struct dataset *data,
                  struct report *report, struct history *history) {
    struct recorded_step step = {0};
    dataset_shuffle(data);
    for (int64_t first = 0, number = 0; first < data->count; first += BATCH, number++) {
        ag_scope_begin();
        load_batch(&step, net, optimizer, dataset_batch(data, first, BATCH, report->device),
                   report->device);
        check(ag_scope_end());
        check(ag_replay(step.recording));

        if (number % LOG_INTERVAL == 0) {
            double value = take_item(ag_keep(step.loss));
            history_add(history, value);
            if (!is_stopping())
                report_progress(report, first + step.batch.count, value);
        }
    }
    check(ag_wait(report->device));
    forget_step(&step);
}

/* Returns the accuracy, in percent. */
static double test(const struct net *net, struct dataset *data, ag_device *device) {
    double correct = 0;
    for (int64_t first = 0; first < data->count; first += TEST_BATCH) {
        ag_scope_begin();
        ag_no_grad();
        struct batch batch = dataset_batch(data, first, TEST_BATCH, device);
        ag_tensor *predictions = ag_argmax(forward(net, batch.images, false), AG_DIMS(1), false);
        ag_tensor *hits = ag_keep(ag_sum(ag_eq(predictions, batch.labels), AG_ALL, false));
        check(ag_scope_end());

        correct += take_item(hits);
    }
    return 100 * correct / (double)data->count;
}

int main(int argc, char **argv) {
    struct options options = options_parse(argc, argv);
    if (options.save || options.curve || options.json)
        outlive_output();
    struct dataset training = dataset_load(options.data, "train");
    struct dataset testing = dataset_load(options.data, "t10k");

    ag_seed(options.seed);
    ag_scope_begin();
    ag_device *device = ag_default_device();
    ag_model *model = ag_model_create(device);
    struct net net = build(model);
    ag_optimizer *optimizer = ag_sgd(model, 0.01, 0.5);
    check(ag_scope_end());
    check(ag_wait(device));

    struct history history = {options.seed};
    if (options.resume)
        history = history_resume(model, optimizer, options.resume);
    if (history.epochs >= options.epochs)
        die("that run is at epoch %" PRIu64 " already; ask for more with --epochs", history.epochs);
    training.random_state = history.seed;
    for (uint64_t epoch = 0; epoch < history.epochs; epoch++)
        dataset_shuffle(&training);

    struct report report =
        report_begin(device, &options, training.count, BATCH, (int)history.epochs);
    if (options.save)
        defer_stops();
    do {
        history.epochs++;
        report_begin_epoch(&report);
        train(&net, optimizer, &training, &report, &history);
        report_end_training(&report);
        double accuracy = test(&net, &testing, device);
        if (options.save)
            history_save(&history, model, optimizer, options.save);
        if (options.curve)
            curve_write(&history, options.curve);
        report_end_epoch(&report, accuracy);
    } while (history.epochs < options.epochs && !is_stopping());
    if (history.epochs < options.epochs)
        die("stopped after epoch %" PRIu64 "; add --resume '%s' to go on", history.epochs,
            options.save);
    report_end(&report);

    free(history.losses);
    ag_optimizer_free(optimizer);
    ag_model_free(model);
    dataset_free(&training);
    dataset_free(&testing);
    finish_file(stdout, "standard output");
    return EXIT_SUCCESS;
}
