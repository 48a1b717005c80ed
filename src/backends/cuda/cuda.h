/* The state that the files of the CUDA back end share, and as much of NVIDIA's interfaces as they
 * use, so that building needs no toolkit. */
#ifndef ANYGPU_BACKENDS_CUDA_CUDA_H
#define ANYGPU_BACKENDS_CUDA_CUDA_H

#include "backends/backends.h"
#include "backends/gpu/gpu.h"

enum { VOLTA = 70, AMPERE = 80, HOPPER = 90 }; /* compute capabilities */

struct kernel_node {
    void *function;
    unsigned grid[3], threads[3], shared_bytes;
    void **arguments, **extra;
};

struct edge_data {
    unsigned char from_port, to_port, type, reserved[5];
};

/* X(name, suffix of its symbol, parameters...). Each returns 0 or an error. Handles are pointers.
 */
#define CUDA_FUNCTIONS(X)                                                                          \
    X(cuCtxPopCurrent, "_v2", void **context)                                                      \
    X(cuCtxPushCurrent, "_v2", void *context)                                                      \
    X(cuDeviceGet, "", int *device, int number)                                                    \
    X(cuDeviceGetAttribute, "", int *value, int attribute, int device)                             \
    X(cuDeviceGetCount, "", int *count)                                                            \
    X(cuDeviceGetName, "", char *name, int capacity, int device)                                   \
    X(cuDevicePrimaryCtxRelease, "_v2", int device)                                                \
    X(cuDevicePrimaryCtxRetain, "", void **context, int device)                                    \
    X(cuDeviceTotalMem, "_v2", size_t *bytes, int device)                                          \
    X(cuDriverGetVersion, "", int *version)                                                        \
    X(cuEventCreate, "", void **event, unsigned flags)                                             \
    X(cuEventDestroy, "_v2", void *event)                                                          \
    X(cuEventElapsedTime, "", float *milliseconds, void *start, void *end)                         \
    X(cuEventRecord, "", void *event, void *stream)                                                \
    X(cuEventSynchronize, "", void *event)                                                         \
    X(cuGetErrorString, "", int error, const char **text)                                          \
    X(cuGraphAddKernelNode, "", void **node, void *graph, void *const *dependencies, size_t count, \
      const struct kernel_node *)                                                                  \
    X(cuGraphCreate, "", void **graph, unsigned flags)                                             \
    X(cuGraphDestroy, "", void *graph)                                                             \
    X(cuGraphExecDestroy, "", void *executable)                                                    \
    X(cuGraphExecKernelNodeSetParams, "", void *executable, void *node,                            \
      const struct kernel_node *)                                                                  \
    X(cuGraphInstantiate, "_v2", void **executable, void *graph, void **culprit, char *log,        \
      size_t capacity)                                                                             \
    X(cuGraphLaunch, "", void *executable, void *stream)                                           \
    X(cuInit, "", unsigned flags)                                                                  \
    X(cuLaunchKernel, "", void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,       \
      unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,           \
      void *stream, void **arguments, void **extra)                                                \
    X(cuMemAlloc, "_v2", uint64_t *address, size_t bytes)                                          \
    X(cuMemFree, "_v2", uint64_t address)                                                          \
    X(cuMemFreeHost, "", void *memory)                                                             \
    X(cuMemGetInfo, "_v2", size_t *spare, size_t *total)                                           \
    X(cuMemHostAlloc, "", void **memory, size_t bytes, unsigned flags)                             \
    X(cuMemsetD32Async, "", uint64_t target, unsigned word, size_t count, void *stream)            \
    X(cuMemcpyAsync, "", uint64_t target, uint64_t source, size_t bytes, void *stream)             \
    X(cuModuleGetFunction, "", void **function, void *module, const char *name)                    \
    X(cuModuleLoadData, "", void **module, const void *image)                                      \
    X(cuModuleUnload, "", void *module)                                                            \
    X(cuStreamCreate, "", void **stream, unsigned flags)                                           \
    X(cuStreamDestroy, "_v2", void *stream)

#define NVRTC_FUNCTIONS(X)                                                                         \
    X(nvrtcCompileProgram, "", void *program, int option_count, const char *const *options)        \
    X(nvrtcCreateProgram, "", void **program, const char *source, const char *name,                \
      int header_count, const char *const *headers, const char *const *header_names)               \
    X(nvrtcDestroyProgram, "", void **program)                                                     \
    X(nvrtcGetCUBIN, "", void *program, char *image)                                               \
    X(nvrtcGetCUBINSize, "", void *program, size_t *bytes)                                         \
    X(nvrtcGetNumSupportedArchs, "", int *count)                                                   \
    X(nvrtcGetPTX, "", void *program, char *image)                                                 \
    X(nvrtcGetPTXSize, "", void *program, size_t *bytes)                                           \
    X(nvrtcGetProgramLog, "", void *program, char *log)                                            \
    X(nvrtcGetProgramLogSize, "", void *program, size_t *bytes)                                    \
    X(nvrtcGetSupportedArchs, "", int *architectures)                                              \
    X(nvrtcVersion, "", int *major, int *minor)

#define DECLARE_CUDA_FUNCTION(name, suffix, ...)                                                   \
    int (*name)(__VA_ARGS__); /* NOLINT(bugprone-*)                                                \
                               */
/* Expects `library`, the `table` to fill, and a flag `complete`. */
#define LOAD_CUDA_FUNCTION(name, suffix, ...)                                                      \
    complete &= library_function(library, #name suffix, &table->name);

struct program {
    void *module, *function;
};

struct held_kernel {
    void *function;
    uint32_t grid[3], threads;
    void *parameters;
    size_t parameter_bytes;
};

/* See launches.c. */
struct launches {
    int count;
    bool after_barrier;
    struct held_kernel kernels[MAX_SUBMISSION_KERNELS];
    /* Each one's function, plus 1 if it follows a barrier; and then their place in a replay. */
    uintptr_t key[MAX_SUBMISSION_KERNELS + 1];
    char parameters[PARAMETER_SHARE];
    struct table graphs;
};

/* An architecture is a compute capability times ten: 75 is Turing. */
struct nvrtc {
    NVRTC_FUNCTIONS(DECLARE_CUDA_FUNCTION)
    int major, minor, driver_version;
    int architecture;
    bool emits_ptx; /* the GPU is newer than this compiler, so its driver finishes the job */
};

struct cuda {
    struct gpu gpu;
    CUDA_FUNCTIONS(DECLARE_CUDA_FUNCTION)
    /* NULL before CUDA 12.3 */
    int (*cuGraphAddDependencies)(void *graph, void *const *from, void *const *to,
                                  const struct edge_data *, size_t count);
    struct nvrtc nvrtc;
    struct cublas *cublas;
    struct cudnn *cudnn;

    int device, driver_major;
    void *context, *stream;
    void *opened, *begun[SUBMISSION_COUNT], *ended[SUBMISSION_COUNT]; /* events */
    bool ends_are_timed[SUBMISSION_COUNT];
    struct launches launches;
};

/* The program's own threads call in, and may be using another GPU, so the context is current for
 * just one call. cuda_leave passes that call's result on. */
void cuda_enter(struct cuda *cuda);
int cuda_leave(struct cuda *cuda, int result);
#define IN_CONTEXT(cuda, call) (cuda_enter(cuda), cuda_leave(cuda, call))

/* Turns a result into a status, with a message that names the call. */
ag_status cuda_check(const struct cuda *cuda, int result, const char *call);
#define CUDA_CALL(cuda, name, ...)                                                                 \
    cuda_check(cuda, IN_CONTEXT(cuda, (cuda)->name(__VA_ARGS__)), #name)
/* Keeps the message of whatever failure led here. */
#define CUDA_CLEAN_UP(cuda, name, ...) ((void)IN_CONTEXT(cuda, (cuda)->name(__VA_ARGS__)))

/* device.c: from the driver to a stream. */
ag_status cuda_open_device(struct cuda *cuda, struct backend_request *request);
/* Sets what the generator of kernels needs to know. */
void cuda_describe_kernels(struct gpu *gpu, int architecture, int cores);

/* launches.c */
ag_status cuda_hold_kernel(struct gpu *gpu, const struct dispatch *dispatch);
ag_status cuda_launch_held_kernels(struct cuda *cuda);
void cuda_forget_graphs(struct cuda *cuda);

/* libraries.c: these offer `take` each copy of a library until it takes one. They look where the
 * loader, the toolkit and pip keep them. The second goes through the versions of lib`name` that a
 * driver can run, newest first. */
typedef bool library_taker(void *library, void *context);
bool cuda_find_file(const char *file, library_taker *take, void *context);
bool cuda_find_library(const char *name, int driver_major, library_taker *take, void *context);

/* nvrtc.c. An architecture of 0 asks for the compiler's oldest. The caller frees an image. */
ag_status nvrtc_open(struct nvrtc *nvrtc, int driver_major, int architecture);
/* Lowers its architecture to the nearest of those `known` whose code that GPU runs, if any. */
bool nvrtc_choose_target(struct nvrtc *nvrtc, const int *known, int count);
ag_status nvrtc_compile(const struct nvrtc *nvrtc, const char *source, struct text *log,
                        void **image, bool *from_disk);

/* cublas.c: claims CAN(LIBRARY) if cuBLASLt is here. */
void cublas_open(struct cuda *cuda);
void cublas_close(struct cuda *cuda);

/* cudnn.c: adds convolutions and attention to that, if cuDNN is here too. */
void cudnn_open(struct cuda *cuda);
void cudnn_close(struct cuda *cuda);

#endif
