// What Python calls, through ctypes. A function that can fail says whether it has succeeded.
#include "pytorch/check/check.h"
#include "pytorch/device/backups.h"
#include "pytorch/device/deferred_reads.h"
#include "pytorch/device/device.h"
#include "pytorch/device/faults.h"
#include "pytorch/device/generator.h"
#include "pytorch/device/memory.h"
#include "pytorch/device/profiling.h"
#include "pytorch/device/recordings.h"
#include "pytorch/dispatch/fallback.h"
#include "pytorch/dispatch/sparse.h"
#include "pytorch/install.h"
#include "pytorch/ops/attention.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace {

thread_local std::exception_ptr failure;

template <typename Work> bool succeeds(Work work) {
    try {
        work();
        return true;
    } catch (const std::exception &) {
        failure = std::current_exception();
        return false;
    }
}

void raise_failure() {
    if (failure)
        std::rethrow_exception(std::exchange(failure, nullptr));
}

void push_default_generator(const c10::OperatorHandle &, torch::jit::Stack *stack) {
    stack->back() = anygpu::default_generator(static_cast<c10::DeviceIndex>(stack->back().toInt()));
}

at::Tensor restore_at(int64_t address) {
    return anygpu::restore(std::bit_cast<const anygpu::Backup *>(address));
}

// ctypes cannot make Python's objects, but an operator's result or exception becomes one.
void export_operators() {
    static auto *const library =
        new torch::Library(torch::Library::FRAGMENT, "anygpu", std::nullopt, __FILE__, __LINE__);
    library->def("raise_failure() -> ()", TORCH_FN(raise_failure));
    library->def("run_replay() -> Tensor[]", TORCH_FN(anygpu::run_replay));
    library->def("restore(int backup) -> Tensor", TORCH_FN(restore_at));
    library->def("default_generator(int index) -> Generator",
                 torch::CppFunction::makeFromBoxedFunction<&push_default_generator>());
}

void install_device(const char *version) {
    using namespace anygpu;
    export_operators();
    engine = ag_private_bridge(version);
    TORCH_CHECK(engine, "anygpu: the engine is not version ", version, "; reinstall the package");
    install_fallback();
    install_allocator();
    install_hooks();
    install_guard(device_type);
    install_autocast();
    install_sparse();
    install_collectives();
    install_torchvision();
    torch::Library &library = library_for(c10::DispatchKey::PrivateUse1);
    for (auto install :
         {install_factories,   install_tensors,    install_pointwise,   install_special,
          install_activations, install_reductions, install_sorting,     install_indexing,
          install_ranges,      install_reordering, install_distances,   install_products,
          install_embeddings,  install_pooling,    install_interpolate, install_norms,
          install_losses,      install_random,     install_attention,   install_optimizers,
          install_complex,     install_foreach,    install_composites,  install_faults})
        install(library);
    install_nested(library);
    install_packed(library);
    install_fake_quantize(library);
    install_linalg(library);
    install_sparse_conversions(library);
    install_composites(library_for(c10::DispatchKey::AutogradPrivateUse1));
}

} // namespace

EXPORTED bool anygpu_install_device(const char *version) {
    return succeeds([&] { install_device(version); });
}

EXPORTED bool anygpu_install_aliases() { return succeeds(anygpu::install_aliases); }

EXPORTED void anygpu_announce_first_device() { anygpu::announce_first_device(); }

EXPORTED int anygpu_most_devices() { return MAX_CHOSEN_DEVICES; }

EXPORTED bool anygpu_count_devices(int *count) {
    return succeeds([&] { *count = anygpu::device_count(); });
}

EXPORTED bool anygpu_open_device(c10::DeviceIndex index, ag_device **device) {
    return succeeds([&] {
        anygpu::OnDevice guard(index);
        *device = anygpu::open_device();
    });
}

EXPORTED bool anygpu_finish(c10::DeviceIndex index) {
    return succeeds([&] {
        anygpu::OnDevice guard(index);
        anygpu::finish_queue();
    });
}

EXPORTED bool anygpu_is_tainted(const c10::TensorImpl *tensor) {
    return anygpu::is_tainted(*tensor);
}

EXPORTED bool anygpu_begin_update(c10::TensorImpl *const *parameters, int count) {
    return succeeds([&] { anygpu::begin_update({parameters, parameters + count}); });
}

EXPORTED bool anygpu_update_is_spoiled(bool *spoiled) {
    return succeeds([&] { anygpu::check(anygpu::engine->update_is_spoiled(spoiled)); });
}

EXPORTED void anygpu_end_update() { anygpu::engine->update_end(); }

EXPORTED bool anygpu_has_had_fault(bool *had) {
    return succeeds([&] { *had = anygpu::has_had_fault(); });
}

EXPORTED bool anygpu_is_capturing(c10::DeviceIndex index) {
    if (index < 0)
        return anygpu::is_capturing();
    anygpu::OnDevice guard(index);
    return anygpu::is_capturing();
}

EXPORTED bool anygpu_flush(c10::DeviceIndex index) {
    return succeeds([&] {
        anygpu::OnDevice guard(index);
        anygpu::check(anygpu::engine->stream_flush(anygpu::open_stream()));
    });
}

EXPORTED bool anygpu_begin_capture(c10::DeviceIndex index) {
    return succeeds([&] {
        anygpu::OnDevice guard(index);
        anygpu::begin_capture();
    });
}

EXPORTED bool anygpu_end_capture(c10::DeviceIndex index, c10::TensorImpl *const *inputs,
                                 int input_count, c10::TensorImpl *const *outputs, int output_count,
                                 anygpu::Recording **made) {
    return succeeds([&] {
        anygpu::OnDevice guard(index);
        *made =
            anygpu::end_capture({inputs, inputs + input_count}, {outputs, outputs + output_count});
    });
}

EXPORTED void anygpu_free_recording(anygpu::Recording *recording) {
    anygpu::free_recording(recording);
}

// The bytes last until this thread's next call.
EXPORTED bool anygpu_signature(c10::DeviceIndex index, c10::TensorImpl *const *inputs, int count,
                               const void **bytes, size_t *length) {
    return succeeds([&] {
        thread_local std::vector<int64_t> words;
        anygpu::OnDevice guard(index);
        words.clear();
        anygpu::write_signature({inputs, inputs + count}, words);
        *bytes = words.data(), *length = words.size() * sizeof(int64_t);
    });
}

EXPORTED bool anygpu_bind_replay(anygpu::Recording *recording, c10::TensorImpl *const *inputs,
                                 int count) {
    return succeeds([&] { anygpu::bind_replay(recording, {inputs, inputs + count}); });
}

EXPORTED bool anygpu_back_up(c10::TensorImpl *tensor, anygpu::Backup **made) {
    return succeeds([&] { *made = anygpu::back_up(tensor); });
}

EXPORTED void anygpu_free_backup(anygpu::Backup *backup) { anygpu::free_backup(backup); }

EXPORTED void anygpu_fuse_traced_attention(bool fuses) { anygpu::fuses_traced_attention = fuses; }

EXPORTED void anygpu_hold_flushes(bool holds) { anygpu::holds_flushes = holds; }

EXPORTED void anygpu_defer_reads(bool defers) { anygpu::defers_reads = defers; }

EXPORTED bool anygpu_is_open(int index) { return anygpu::device_if_open(index); }

EXPORTED bool anygpu_total_memory(c10::DeviceIndex index, int64_t *bytes) {
    return succeeds([&] {
        anygpu::OnDevice guard(index);
        *bytes = anygpu::total_memory();
    });
}

EXPORTED bool anygpu_has_matrix_units(c10::DeviceIndex index, bool for_bfloat16, bool *has) {
    return succeeds([&] {
        anygpu::OnDevice guard(index);
        *has = anygpu::engine->device_has_matrix_units(anygpu::open_device(),
                                                       for_bfloat16 ? AG_BFLOAT16 : AG_FLOAT16);
    });
}

EXPORTED bool anygpu_set_budget(c10::DeviceIndex index, int64_t bytes) {
    return succeeds([&] {
        anygpu::OnDevice guard(index);
        anygpu::check(anygpu::engine->stream_change_memory_limit(anygpu::open_stream(), bytes));
    });
}

EXPORTED bool anygpu_pin(const void *data, size_t bytes) { return anygpu::pin(data, bytes); }

EXPORTED bool anygpu_unpin(const void *data) { return anygpu::unpin(data); }

EXPORTED bool anygpu_has_lost_gpu_to_fork() { return anygpu::has_lost_gpu_to_fork(); }

// A line for each operator: its name, a space, and how often it fell back.
EXPORTED const char *anygpu_fallback_counts() {
    thread_local std::string lines;
    lines = anygpu::fallback_counts();
    return lines.c_str();
}

EXPORTED void anygpu_start_checking(anygpu::LineFinder finder) { anygpu::start_checking(finder); }

EXPORTED const char *anygpu_check_counts() {
    thread_local std::string lines;
    lines = anygpu::check_counts();
    return lines.c_str();
}

EXPORTED void anygpu_start_profiling() { anygpu::start_profiling(); }

EXPORTED const char *anygpu_stop_profiling() {
    thread_local std::string lines;
    lines = anygpu::stop_profiling();
    return lines.c_str();
}
