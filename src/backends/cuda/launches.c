/* Kernels are held back until some other command needs the stream. A run of them that keeps coming
 * back is then launched as a graph, which costs the host far less than its kernels one by one, and
 * lets those between two barriers overlap. A graph is known by its kernels and barriers alone, and
 * is given whatever arguments have changed at each launch, so it cannot replay stale work. */
#include "backends/cuda/cuda.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_GRAPHS = 1024 };

struct node {
    void *handle;
    struct held_kernel given; /* what the graph has now, with parameters of its own */
};

struct graph {
    struct table_entry entry; /* its key follows the nodes */
    int count;
    int repeats_left;  /* until it is used */
    int large_updates; /* launches in a row that changed most of it */
    void *definition, *executable;
    struct node nodes[];
};

ag_status cuda_hold_kernel(struct gpu *gpu, const struct dispatch *dispatch) {
    struct launches *launches = &((struct cuda *)gpu)->launches;
    char *parameters = launches->parameters + dispatch->parameter_place % PARAMETER_SHARE;
    void *function = ((struct program *)dispatch->program)->function;
    launches->key[launches->count] = (uintptr_t)function | launches->after_barrier;
    launches->kernels[launches->count++] =
        (struct held_kernel){function,
                             {dispatch->grid[0], dispatch->grid[1], dispatch->grid[2]},
                             dispatch->threads,
                             memcpy(parameters, dispatch->parameters, dispatch->parameter_bytes),
                             dispatch->parameter_bytes};
    launches->after_barrier = false;
    return AG_OK;
}

static ag_status launch_each(struct cuda *cuda, int count) {
    for (struct held_kernel *kernel = cuda->launches.kernels; count-- > 0; kernel++)
        TRY(CUDA_CALL(cuda, cuLaunchKernel, kernel->function, kernel->grid[0], kernel->grid[1],
                      kernel->grid[2], kernel->threads, 1, 1, 0, cuda->stream, &kernel->parameters,
                      NULL));
    return AG_OK;
}

static void destroy_graph(struct cuda *cuda, struct graph *graph) {
    table_remove(&cuda->launches.graphs, &graph->entry);
    if (graph->executable)
        CUDA_CLEAN_UP(cuda, cuGraphExecDestroy, graph->executable);
    if (graph->definition)
        CUDA_CLEAN_UP(cuda, cuGraphDestroy, graph->definition);
    for (int i = 0; i < graph->count; i++)
        free(graph->nodes[i].given.parameters);
    free(graph);
}

void cuda_forget_graphs(struct cuda *cuda) {
    while (cuda->launches.graphs.count)
        destroy_graph(cuda, (struct graph *)cuda->launches.graphs.oldest);
}

/* NULL if memory ran out. */
static struct graph *graph_for(struct cuda *cuda, int count) {
    struct launches *launches = &cuda->launches;
    /* A model's layers have the same kernels, but in a replay each gets a graph of its own. */
    uint64_t *mark = &cuda->gpu.backend.replay_mark;
    launches->key[count] = *mark ? (*mark)++ : 0;
    size_t key_bytes = (size_t)(count + 1) * sizeof *launches->key;
    struct graph *graph = (struct graph *)table_find(&launches->graphs, launches->key, key_bytes);
    if (graph)
        return graph;
    if (launches->graphs.count == MAX_GRAPHS)
        destroy_graph(cuda, (struct graph *)launches->graphs.oldest);
    graph = calloc(1, sizeof *graph + (size_t)count * sizeof *graph->nodes + key_bytes);
    if (!graph)
        return NULL;
    graph->count = count;
    graph->repeats_left = cuda->gpu.backend.profile.graph_repeats;
    graph->entry.key = memcpy(graph->nodes + count, launches->key, key_bytes);
    graph->entry.key_bytes = key_bytes;
    table_insert(&launches->graphs, &graph->entry);
    return graph;
}

/* Keeps a copy of the kernel's arguments in the node, and describes that. */
static struct kernel_node give(struct node *node, const struct held_kernel *kernel) {
    void *own = node->given.parameters;
    node->given = *kernel;
    node->given.parameters = memcpy(own, kernel->parameters, kernel->parameter_bytes);
    return (struct kernel_node){kernel->function,
                                {kernel->grid[0], kernel->grid[1], kernel->grid[2]},
                                {kernel->threads, 1, 1},
                                0,
                                &node->given.parameters};
}

/* From Hopper on, a kernel that follows one other is launched early, and itself waits for that one.
 * NVIDIA calls this a programmatic dependent launch. */
static ag_status add_node(struct cuda *cuda, struct graph *graph, void **handle,
                          void *const *earlier, int count, const struct kernel_node *kernel) {
    static const struct edge_data programmatic = {.from_port = 1, .type = 1};
    if (count != 1 || !cuda->cuGraphAddDependencies || cuda->nvrtc.architecture < HOPPER)
        return CUDA_CALL(cuda, cuGraphAddKernelNode, handle, graph->definition,
                         count ? earlier : NULL, (size_t)count, kernel);
    TRY(CUDA_CALL(cuda, cuGraphAddKernelNode, handle, graph->definition, NULL, 0, kernel));
    return CUDA_CALL(cuda, cuGraphAddDependencies, graph->definition, earlier, handle,
                     &programmatic, 1);
}

static ag_status build(struct cuda *cuda, struct graph *graph) {
    const struct launches *launches = &cuda->launches;
    void *handles[MAX_SUBMISSION_KERNELS];
    TRY(CUDA_CALL(cuda, cuGraphCreate, &graph->definition, 0));
    for (int i = 0, earlier_level = 0, level = 0; i < graph->count; i++) {
        if (i > 0 && launches->key[i] & 1) {
            earlier_level = level;
            level = i;
        }
        struct node *node = &graph->nodes[i];
        node->given.parameters = malloc(launches->kernels[i].parameter_bytes);
        if (!node->given.parameters)
            return FAIL_HOST_MEMORY();
        struct kernel_node described = give(node, &launches->kernels[i]);
        TRY(add_node(cuda, graph, &handles[i], handles + earlier_level, level - earlier_level,
                     &described));
        node->handle = handles[i];
    }
    return CUDA_CALL(cuda, cuGraphInstantiate, &graph->executable, graph->definition, NULL, NULL,
                     0);
}

static ag_status update(struct cuda *cuda, struct graph *graph) {
    int changed = 0;
    for (int i = 0; i < graph->count; i++) {
        struct node *node = &graph->nodes[i];
        const struct held_kernel *kernel = &cuda->launches.kernels[i];
        if (memcmp(node->given.grid, kernel->grid, sizeof kernel->grid) == 0 &&
            memcmp(node->given.parameters, kernel->parameters, kernel->parameter_bytes) == 0)
            continue;
        changed++;
        struct kernel_node described = give(node, kernel);
        TRY(CUDA_CALL(cuda, cuGraphExecKernelNodeSetParams, graph->executable, node->handle,
                      &described));
    }
    graph->large_updates = 2 * changed > graph->count ? graph->large_updates + 1 : 0;
    if (graph->large_updates == cuda->gpu.backend.profile.graph_large_updates) {
        graph->repeats_left = cuda->gpu.backend.profile.graph_resting_repeats;
        graph->large_updates = 0;
    }
    return AG_OK;
}

ag_status cuda_launch_held_kernels(struct cuda *cuda) {
    int count = cuda->launches.count;
    cuda->launches.count = 0;
    struct graph *graph =
        count >= cuda->gpu.backend.profile.graph_kernels ? graph_for(cuda, count) : NULL;
    if (!graph || (graph->repeats_left > 0 && --graph->repeats_left > 0))
        return launch_each(cuda, count);
    if ((graph->executable ? update(cuda, graph) : build(cuda, graph)) == AG_OK)
        return CUDA_CALL(cuda, cuGraphLaunch, graph->executable, cuda->stream);
    destroy_graph(cuda, graph);
    return launch_each(cuda, count);
}
