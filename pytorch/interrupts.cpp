// The shim has no Python.h, so it calls an empty operator that is written in Python. That runs any
// handler that is due, and PyTorch carries its exception here and back unchanged.
#include "interrupts.h"

#include "install.h"

namespace anygpu {
namespace {

thread_local std::exception_ptr raised;

bool should_stop() {
    std::optional<c10::OperatorHandle> op =
        c10::Dispatcher::singleton().findSchema({"anygpu::run_signal_handlers", ""});
    if (!op || !engine->is_main_thread())
        return false;
    try {
        torch::jit::Stack nothing;
        op->callBoxedForDispatchKey(c10::DispatchKey::CPU, nothing);
        return false;
    } catch (const std::exception &) {
        raised = std::current_exception();
        return true;
    }
}

} // namespace

void watch_for_interrupts() { ag_set_interrupt_check(should_stop); }

void rethrow_interrupt() {
    if (raised)
        std::rethrow_exception(std::exchange(raised, nullptr));
}

} // namespace anygpu
