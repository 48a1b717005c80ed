#define IS_DOUBLE 0
#define IS_COMPLEX 0
#define ROUTINES float32_routines
#include "backends/cpu/routines/shared.def"
