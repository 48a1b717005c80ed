/* Trains the two-convolution MNIST classifier of PyTorch's examples. */
#include "support/dataset.h"
#include "support/options.h"
#include "support/report.h"

#include <anygpu/anygpu.h>
#include <stdlib.h>

enum { BATCH = 64, TEST_BATCH = 1000, LOG_INTERVAL = 10 };

struct net {
    ag_layer *conv1, *conv2, *fc1, *fc2;
};

static struct net build(ag_model *model) {
    struct net net;
    net.conv1 = ag_conv2d_layer(model, 1, 10, AG_DIMS(5), NULL);
    net.conv2 = ag_conv2d_layer(model, 10, 20, AG_DIMS(5), NULL);
    net.fc1 = ag_linear_layer(model, 320, 50);
    net.fc2 = ag_linear_layer(model, 50, 10);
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

static void check(ag_status status) {
    if (status != AG_OK) {
        fprintf(stderr, "mnist: %s\n", ag_error_message());
        exit(EXIT_FAILURE);
    }
}

/* Reads a tensor that was kept past its scope, and lets it go. */
static double take_item(ag_tensor *kept) {
    ag_scope_begin();
    double value = ag_item(kept);
    check(ag_scope_end());
    ag_release(kept);
    return value;
}

static void train(const struct net *net, ag_optimizer *optimizer, struct dataset *data,
                  struct report *report) {
    dataset_shuffle(data);
    for (int64_t first = 0, step = 0; first < data->count; first += BATCH, step++) {
        ag_scope_begin();
        struct batch batch = dataset_batch(data, first, BATCH, report->device);
        ag_zero_grad(optimizer);
        ag_tensor *loss = ag_nll_loss(forward(net, batch.images, true), batch.labels, AG_MEAN);
        ag_backward(loss);
        ag_step(optimizer);
        ag_tensor *logged = step % LOG_INTERVAL == 0 ? ag_keep(loss) : NULL;
        check(ag_scope_end());

        if (logged)
            report_progress(report, first + batch.count, take_item(logged));
    }
    check(ag_wait(report->device));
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
    struct dataset training = dataset_load(options.data, "train", options.seed);
    struct dataset testing = dataset_load(options.data, "t10k", options.seed);

    ag_seed(options.seed);
    ag_scope_begin();
    ag_device *device = ag_default_device();
    ag_model *model = ag_model_create(device);
    struct net net = build(model);
    ag_optimizer *optimizer = ag_sgd(model, 0.01, 0.5);
    check(ag_scope_end());
    check(ag_wait(device));

    struct report report = report_begin(device, &options, training.count, BATCH);
    for (int epoch = 1; epoch <= options.epochs; epoch++) {
        report_begin_epoch(&report);
        train(&net, optimizer, &training, &report);
        report_end_training(&report);
        report_end_epoch(&report, test(&net, &testing, device));
    }
    report_end(&report);

    ag_optimizer_free(optimizer);
    ag_model_free(model);
    dataset_free(&training);
    dataset_free(&testing);
    return EXIT_SUCCESS;
}
