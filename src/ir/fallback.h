/* Why work runs on the CPU instead of a GPU. */
#ifndef ANYGPU_IR_FALLBACK_H
#define ANYGPU_IR_FALLBACK_H

enum fallback_kind {
    FALLBACK_NEW,
    FALLBACK_OPERATOR,  /* as the last, but of a whole operator, which no timeline shows */
    FALLBACK_EXPLAINED, /* a notice has said so already */
    FALLBACK_SLIGHT,    /* too small to matter: it is counted, and neither told nor forbidden */
};

struct fallback {
    const char *reason; /* completes "since ..." */
    enum fallback_kind kind;
};

#endif
