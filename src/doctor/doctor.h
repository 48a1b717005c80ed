/* What the doctor finds, and the two ways of writing it down. */
#ifndef ANYGPU_DOCTOR_DOCTOR_H
#define ANYGPU_DOCTOR_DOCTOR_H

#include "base/text.h"
#include "tuning/tuning.h"

struct rates {
    double bytes_per_second; /* of a copy, read and written */
    double matmul_flops;     /* in float32 */
};

/* One device, or a route that has none. */
struct finding {
    const char *route;
    char name[DEVICE_NAME_CAPACITY]; /* "" if the route has no device */
    const ag_device *device;         /* NULL if it did not open */
    bool ok, only_when_asked;
    char reason[MESSAGE_CAPACITY]; /* why it is not used unasked, or not at all */
    struct rates rates;            /* zero unless `ok` */
};

struct examination {
    ARRAY(struct finding) findings; /* in order of preference */
    const struct finding *chosen;   /* the default, which may not work; NULL if none opens */
    struct failure default_failure;
    const struct verdict *verdict; /* on the default, if it was checked thoroughly */
};

/* doctor.c */
bool tuning_may_pay(const ag_device *device);
void ignore_progress(double done);

/* rates.c */
ag_status measure_rates(struct stream *stream, struct rates *rates);

/* prose.c and json.c */
void write_prose(struct text *report, const struct examination *examination);
void write_json(struct text *report, const struct examination *examination);

#endif
