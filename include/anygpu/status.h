/* How failures are reported. The library never aborts or exits. */
#ifndef ANYGPU_STATUS_H
#define ANYGPU_STATUS_H

#ifdef __cplusplus
#define AG_API extern "C" __attribute__((visibility("default")))
#else
#define AG_API __attribute__((visibility("default")))
#endif

typedef enum ag_status {
    AG_OK = 0,
    AG_INVALID_ARGUMENT = 1, /* shapes, dtypes, devices or settings that do not fit together */
    AG_OUT_OF_MEMORY = 2,    /* on the host or on a device */
    AG_UNAVAILABLE = 3,      /* no such device, or it lacks something that the work needs */
    AG_DEVICE_FAILURE = 4,   /* a driver or its compiler failed */
    AG_BAD_INDEX = 5,        /* a tensor of indices held one that is out of range */
    AG_BAD_VALUE = 6,        /* a tensor held a value that its operator does not take */
    AG_INTERRUPTED = 7,      /* the program ended a wait; see ag_set_interrupt_check */
    AG_BAD_FILE = 8,         /* a file cannot be read or written, or does not hold what it should */
} ag_status;

/* One line on this thread's latest failure. It is overwritten by the next one. */
AG_API const char *ag_error_message(void);

/* Replaces the receiver of one-line notices, such as a GPU being passed over. NULL restores the
 * default, which writes to standard error. The handler may be called from any thread. */
AG_API void ag_set_notice_handler(void (*handler)(const char *notice));

#endif
