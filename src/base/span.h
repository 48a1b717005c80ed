/* One item of the trace. */
#ifndef ANYGPU_BASE_SPAN_H
#define ANYGPU_BASE_SPAN_H

struct span {
    const char *category, *name;
    double start, end;     /* of clock_seconds */
    const char *device;    /* on whose row it goes, or NULL for the calling thread's */
    const char *arguments; /* members of a JSON object, or NULL */
};

#endif
