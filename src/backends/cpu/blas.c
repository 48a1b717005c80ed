#include "backends/cpu/blas.h"

#include "base/arithmetic.h"
#include "base/system.h"

#include <limits.h>
#include <string.h>

/* From the CBLAS standard. */
enum { ROW_MAJOR = 101, AS_IT_IS = 111, TRANSPOSED = 112 };

static struct {
    void (*sgemm)(int order, int left_form, int right_form, int rows, int columns, int depth,
                  float scale, const float *left, int left_pitch, const float *right,
                  int right_pitch, float kept, float *result, int result_pitch);
    int (*get_threads)(void);
    void (*set_threads)(int);
} blas;

static void load_blas(void) {
    void *library = library_open((const char *[]){
        "libopenblas.so.0", "/System/Library/Frameworks/Accelerate.framework/Accelerate", NULL});
    if (!library)
        return;
    /* On a processor newer than itself, OpenBLAS falls back to kernels that are slower than ours.
     */
    const char *(*core_name)(void);
    if (library_function(library, "openblas_get_corename", &core_name) &&
        strcmp(core_name(), "Prescott") == 0)
        return;
    library_function(library, "cblas_sgemm", &blas.sgemm);
    if (library_function(library, "openblas_get_num_threads", &blas.get_threads))
        library_function(library, "openblas_set_num_threads", &blas.set_threads);
}

/* The library is loaded on the first product that needs it, since loading starts its threads. */
static bool suits_blas(const struct cpu *cpu, const struct product *product) {
    enum { SHORTEST_SIDE = 48, FEWEST_MULTIPLICATIONS = 1 << 22 };
    static pthread_once_t loaded = PTHREAD_ONCE_INIT;
    if (cpu->loops->outruns_blas ||
        smaller(smaller(product->rows, product->columns), product->depth) < SHORTEST_SIDE ||
        product->rows * product->columns * product->depth < FEWEST_MULTIPLICATIONS ||
        product->depth > INT_MAX)
        return false;
    pthread_once(&loaded, load_blas);
    return blas.sgemm != NULL;
}

ag_status job_run_products(const struct job *job, const struct product *largest, int64_t tasks,
                           int64_t scratch_bytes, pool_task *task, void *context) {
    /* Two pools would fight over the cores. The setting is the whole process's, so it is put back.
     */
    int threads = suits_blas(job->cpu, largest) && blas.set_threads ? blas.get_threads() : 1;
    if (threads > 1)
        blas.set_threads(1);
    ag_status status = job_run(job, tasks, scratch_bytes, task, context);
    if (threads > 1)
        blas.set_threads(threads);
    return status;
}

static bool describe(const struct matrix *matrix, int64_t rows, int64_t columns, int *form,
                     int *pitch) {
    bool by_rows = matrix->column_stride == 1;
    int64_t stride = by_rows ? matrix->row_stride : matrix->column_stride;
    *form = by_rows ? AS_IT_IS : TRANSPOSED;
    *pitch = (int)stride;
    return (by_rows || matrix->row_stride == 1) && stride >= (by_rows ? columns : rows) &&
           stride <= INT_MAX;
}

/* A deeper sum is more accurate in the general loop's panels. */
static bool suits_row_loop(const struct product *product) {
    enum { MOST_TERMS = 1 << 14 };
    return product->rows == 1 && product->depth <= MOST_TERMS &&
           (product->right.column_stride == 1 ||
            (product->right.row_stride == 1 && product->left.column_stride == 1));
}

void multiply(const struct cpu *cpu, const struct product *product) {
    int left_form, left_pitch, right_form, right_pitch;
    if (suits_row_loop(product))
        cpu->loops->multiply_row(product);
    else if (suits_blas(cpu, product) &&
             describe(&product->left, product->rows, product->depth, &left_form, &left_pitch) &&
             describe(&product->right, product->depth, product->columns, &right_form, &right_pitch))
        blas.sgemm(ROW_MAJOR, left_form, right_form, (int)product->rows, (int)product->columns,
                   (int)product->depth, 1, product->left.data, left_pitch, product->right.data,
                   right_pitch, product->accumulate ? 1 : 0, product->result, (int)product->pitch);
    else
        cpu->loops->multiply(product);
}
