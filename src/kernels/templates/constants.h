/* What elementary.h, special.h and sampling.h share. BY_PRECISION(for f32, for f64) and `real` are
 * defined before it. */
#undef PI
#undef ROOT_OF_PI
#undef LOGARITHM_OF_2
#undef EULER
#undef ROUNDING_ERROR
#define PI 3.14159265358979323846
#define ROOT_OF_PI 1.77245385090551602730
#define LOGARITHM_OF_2 0.693147180559945309417
#define EULER 0.577215664901532860607
#define ROUNDING_ERROR BY_PRECISION(3.0e-8, 5.0e-17)
#define ENDLESS real(POSITIVE_INFINITY)
#define UNDEFINED real(NOT_A_NUMBER)
