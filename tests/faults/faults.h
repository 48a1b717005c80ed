/* Makes the nth call of some kind fail, on a device that a test has to itself. */
#ifndef ANYGPU_TESTS_FAULTS_H
#define ANYGPU_TESTS_FAULTS_H

#include "anygpu/device.h"

enum fault_kind { NO_FAULT, HOST_MEMORY, DEVICE_MEMORY, DRIVER_CALL, DRIVER_WAIT };

struct fault_plan {
    enum fault_kind kind;
    int64_t spared; /* calls before the one that fails */
    bool lasts;     /* all later ones fail too */
};

void faults_begin(struct fault_plan plan);
/* Returns whether any call failed. */
bool faults_end(void);
bool fault_is_due(enum fault_kind kind);

/* Another of the suite's device, whose driver may be made to fail. NULL if it cannot be opened. */
ag_device *faulty_device_open(void);
void faulty_device_close(ag_device *faulty);

#endif
