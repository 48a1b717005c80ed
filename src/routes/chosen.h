/* The devices that a process uses, as PyTorch numbers them. The first is the default. */
#ifndef ANYGPU_ROUTES_CHOSEN_H
#define ANYGPU_ROUTES_CHOSEN_H

#include "anygpu/device.h"

enum { MAX_CHOSEN_DEVICES = 16 };

/* Counts the chosen devices, and opens the first. */
ag_status routes_count_chosen(int *count);
/* `index` is below that count. */
ag_status routes_open_chosen(int index, ag_device **device);

#endif
