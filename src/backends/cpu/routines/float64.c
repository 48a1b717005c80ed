#define IS_DOUBLE 1
#define IS_COMPLEX 0
#define ROUTINES float64_routines
#include "backends/cpu/routines/shared.def"
