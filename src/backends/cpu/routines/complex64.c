#define IS_DOUBLE 0
#define IS_COMPLEX 1
#define ROUTINES complex64_routines
#include "backends/cpu/routines/shared.def"
