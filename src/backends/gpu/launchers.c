/* A group runs in the first of these ways that works: in the vendor's library, if that claimed it;
 * as its fastest kernel; as its baseline kernel; on the CPU. */
#include "backends/gpu/parts.h"

#include "base/arithmetic.h"
#include "ir/routine.h"
#include "kernels/parameters.h"

#include <stdlib.h>

enum { MAX_KERNELS = 2048 };
/* Printing a tensor and scaling gradients use float64 on a few elements, which is no cause for
 * alarm. */
enum { FEW_POINTS = 1 << 16 };

struct launcher {
    const struct group *group;
    void *product;         /* the library's, or else */
    struct kernel *kernel; /* ours; with neither, the CPU does the work */
    capability_set used;
    double work;
    int64_t workgroups, joining_workgroups;
    uint32_t threads;
    size_t parameter_bytes;
    uint64_t parameters[];
};

/* The most that one thread may have to loop, where the work cannot be split. */
static int64_t unsplit_rounds(const struct group *group) {
    const struct operation *operation = &group->operation;
    if (is_attention(operation->primitive)) {
        struct summation sizes = group_summation(group);
        return sizes.columns / operation->splits * (2 + sizes.depth / 64);
    }
    if (is_routine(operation->primitive))
        return operation->settings[ROUTINE_ROUNDS];
    if (operation->primitive == PRIMITIVE_SUM_SEGMENTS && operation->run)
        return 2 * operation->run +
               layout_count(&group->anchor_inputs[SEGMENT_SOURCES]) / operation->run;
    return is_pool(operation->primitive)
               ? (int64_t)operation->window.size[0] * (operation->window.size[1] + 2)
               : 0;
}

static struct fallback obstacle(const struct gpu *gpu, const struct group *group,
                                const struct form_name *name, const struct form *form,
                                const struct grid *grid) {
    const struct gpu_limits *limits = &gpu->limits;
    int64_t points = is_routine(form->primitive) ? layout_count(&group->anchor_inputs[0])
                                                 : grid->rows * grid->columns;
    if (weight_of(limits->profile, name) == SWITCHED_OFF)
        return (struct fallback){"this driver gets its kernel wrong", FALLBACK_NEW};
    if (form->capabilities & ~gpu->backend.capabilities & CAN(FLOAT64))
        return (struct fallback){"this GPU has no float64",
                                 points <= FEW_POINTS ? FALLBACK_SLIGHT : FALLBACK_NEW};
    if (limits->longest_loop && unsplit_rounds(group) > limits->longest_loop)
        return (struct fallback){"this driver cannot loop for so long", FALLBACK_NEW};
    if (parameters_bytes(form) > limits->parameter_bytes ||
        grid->workgroups > (int64_t)MAX_GRID_SIDE * MAX_GRID_SIDE)
        return (struct fallback){"it is too large for one kernel", FALLBACK_NEW};
    return (struct fallback){0};
}

static ag_status create_bare_launcher(struct preparation *preparation, size_t parameter_bytes) {
    struct launcher *launcher = malloc(sizeof *launcher + parameter_bytes);
    if (!launcher)
        return FAIL_HOST_MEMORY();
    *launcher = (struct launcher){preparation->group, .parameter_bytes = parameter_bytes};
    preparation->launcher = launcher;
    return AG_OK;
}

static ag_status create_launcher(struct gpu *gpu, struct preparation *preparation,
                                 capability_set allowed) {
    const struct group *group = preparation->group;
    struct form form;
    struct grid grid;
    struct arranged_group arranged;
    form_choose(group, &gpu->limits, allowed, &arranged, &form, &grid);
    preparation->fallback = obstacle(gpu, group, &arranged.name, &form, &grid);
    TRY(create_bare_launcher(preparation, parameters_bytes(&form)));
    struct launcher *launcher = preparation->launcher;
    launcher->work = work_of(&gpu->backend.profile, group);
    if (is_claimed(&group->operation))
        launcher->product = library_for(gpu, &group->operation)->prepare(gpu, group);
    struct form_observer *observer = gpu->backend.observer;
    if (observer && !preparation->fallback.reason)
        observer->observe(observer, launcher->product ? NULL : &arranged.name,
                          launcher->product ? CAN(LIBRARY) : form.capabilities);
    if (preparation->fallback.reason || launcher->product)
        return AG_OK;

    launcher->workgroups = grid.workgroups;
    launcher->joining_workgroups = grid.joining_workgroups;
    launcher->threads = (uint32_t)form.threads;
    launcher->used = form.capabilities;
    parameters_write_sizes(launcher->parameters, &arranged.group, &form, &grid);
    launcher->kernel = kernel_acquire(gpu, &form);
    if (launcher->kernel)
        return AG_OK;
    free(launcher);
    preparation->launcher = NULL;
    return FAIL_HOST_MEMORY();
}

void gpu_discard(struct backend *backend, void *prepared) {
    struct gpu *gpu = (struct gpu *)backend;
    struct launcher *launcher = prepared;
    if (launcher->kernel)
        launcher->kernel->users--;
    if (launcher->product)
        library_for(gpu, &launcher->group->operation)->discard(gpu, launcher->product);
    free(launcher);
}

static bool lacks_program(const struct launcher *launcher) {
    return launcher && launcher->kernel && !launcher->kernel->program;
}

static void drop_launcher(struct gpu *gpu, struct preparation *preparation) {
    gpu_discard(&gpu->backend, preparation->launcher);
    preparation->launcher = NULL;
}

/* Each kind of refusal is told once: a broken compiler refuses kernels by the hundred. */
static ag_status take_next_way(struct gpu *gpu, struct preparation *preparation) {
    const struct launcher *refused = preparation->launcher;
    const char *why = refused->kernel->refusal->message, *device = gpu->backend.description;
    capability_set baseline = refused->used & (CAN(INT64) | CAN(FLOAT64) | CAN(DIVISION));
    bool was_baseline = refused->used == baseline;
    if (gpu->backend.on_trial)
        return FAIL(AG_DEVICE_FAILURE, "a kernel did not compile; %s", why);
    drop_launcher(gpu, preparation);
    if (!was_baseline) {
        if (!gpu->told_of_baseline)
            notice("a kernel did not compile for %s, so a slower form is tried; %s", device, why);
        gpu->told_of_baseline = true;
        return create_launcher(gpu, preparation, baseline);
    }
    if (!gpu->told_of_refusal)
        notice("a kernel did not compile for %s, so its work falls back to the CPU; %s", device,
               why);
    gpu->told_of_refusal = true;
    preparation->fallback = (struct fallback){"its kernel did not compile", FALLBACK_EXPLAINED};
    return create_bare_launcher(preparation, 0);
}

static ag_status find_ways(struct gpu *gpu, struct preparation *const *preparations, int count) {
    for (int i = 0; i < count; i++)
        if (!preparations[i]->launcher)
            TRY(create_launcher(gpu, preparations[i], gpu->backend.capabilities));
    for (bool settled = false; !settled;) {
        TRY(kernels_compile(gpu));
        settled = true;
        for (int i = 0; i < count; i++) {
            const struct launcher *launcher = preparations[i]->launcher;
            settled &= !lacks_program(launcher);
            /* One that is listed twice may have just taken a way that is still untried. */
            if (lacks_program(launcher) && launcher->kernel->refusal)
                TRY(take_next_way(gpu, preparations[i]));
        }
    }
    return AG_OK;
}

ag_status gpu_prepare(struct backend *backend, struct preparation *const *preparations, int count) {
    struct gpu *gpu = (struct gpu *)backend;
    if (gpu->kernels.count > MAX_KERNELS) {
        TRY(gpu_wait(backend));
        kernels_evict(gpu, MAX_KERNELS / 2);
    }
    ag_status status = find_ways(gpu, preparations, count);
    for (int i = 0; i < count; i++)
        if (lacks_program(preparations[i]->launcher))
            drop_launcher(gpu, preparations[i]);
    return status;
}

struct launch {
    struct launcher *launcher;
    const struct binding *operands;
    const union scalar *scalars;
};

static ag_status launch_product(struct gpu *gpu, void *context, int64_t first, int64_t count) {
    (void)first, (void)count;
    const struct launch *launch = context;
    const struct gpu_library *library = library_for(gpu, &launch->launcher->group->operation);
    int64_t place;
    TRY(commands_start_kernel(gpu, 0, &place));
    gpu->backend.kernels++;
    return break_on_failure(
        gpu, library->launch(gpu, launch->launcher->product, launch->operands, launch->scalars));
}

static ag_status launch_workgroups(struct gpu *gpu, void *context, int64_t first, int64_t count) {
    const struct launch *launch = context;
    struct launcher *launcher = launch->launcher;
    int64_t height = divide_up(count, MAX_GRID_SIDE);
    struct dispatch dispatch = {.program = launcher->kernel->program,
                                .grid = {(uint32_t)divide_up(count, height), (uint32_t)height, 1},
                                .threads = launcher->threads,
                                .parameters = launcher->parameters,
                                .parameter_bytes = launcher->parameter_bytes,
                                .operands = launch->operands,
                                .operand_count = launcher->group->operand_count};
    parameters_write_head(launcher->parameters, launcher->group, (uint32_t)first, launch->operands,
                          launch->scalars);
    if (launcher->used & CAN(MULTI_TENSOR))
        return multi_tensor_add(gpu, &dispatch);
    TRY(commands_start_kernel(gpu, dispatch.parameter_bytes, &dispatch.parameter_place));
    gpu->backend.kernels += first == 0 || first == launcher->workgroups;
    return gpu->functions->dispatch(gpu, &dispatch);
}

static ag_status launch_kernel(struct gpu *gpu, struct launch *launch, enum place place) {
    struct launcher *launcher = launch->launcher;
    TRY(launch_at_pace(gpu,
                       &(struct paced_launch){&launcher->kernel->paces[place], launcher->work,
                                              launcher->workgroups, launch_workgroups, launch}));
    if (!launcher->joining_workgroups)
        return AG_OK;
    gpu_barrier(&gpu->backend);
    return launch_workgroups(gpu, launch, launcher->workgroups, launcher->joining_workgroups);
}

/* Across the bus, a kernel is many times slower. */
static enum place furthest_of(const struct binding *operands, int count) {
    for (int i = 0; i < count; i++)
        if (operands[i].memory && operands[i].memory->place == ON_HOST)
            return ON_HOST;
    return ON_DEVICE;
}

ag_status gpu_launch(struct backend *backend, void *prepared, const struct binding *operands,
                     const union scalar *scalars) {
    struct gpu *gpu = (struct gpu *)backend;
    struct launcher *launcher = prepared;
    const struct operation *operation = &launcher->group->operation;
    struct launch launch = {launcher, operands, scalars};
    enum place place = furthest_of(operands, launcher->group->operand_count);
    if (launcher->kernel)
        return launch_kernel(gpu, &launch, place);
    if (!launcher->product)
        return run_on_host(gpu, launcher->group, operands, scalars);
    struct pace *pace =
        &gpu->library_paces[kind_of(operation->primitive)]
                           [operation->features & CONTRACTION_TF32 ? AG_BFLOAT16 : operation->dtype]
                           [place];
    return launch_at_pace(gpu,
                          &(struct paced_launch){pace, launcher->work, 1, launch_product, &launch});
}
