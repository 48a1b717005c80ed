#ifndef EXAMPLES_MNIST_CURVE_H
#define EXAMPLES_MNIST_CURVE_H

#include "history.h"

/* Draws the losses, and their running mean, as SVG. Exits with a message on a failure. */
void curve_write(const struct history *history, const char *path);

#endif
