#define IS_DOUBLE 1
#define IS_COMPLEX 1
#define ROUTINES complex128_routines
#include "backends/cpu/routines/shared.def"
