// The shim has no Python.h, so it calls operators that are written in Python. PyTorch carries their
// exceptions here and back unchanged.
#include "pytorch/device/interpreter.h"

#include "pytorch/install.h"

#include <c10/core/InferenceMode.h>

namespace anygpu {
namespace {

thread_local std::exception_ptr raised;

// The Python code runs as between two lines of a program, not as a part of the operator in hand.
torch::jit::Stack call_python(const char *name, torch::jit::Stack stack = {}) {
    c10::impl::ForceDispatchKeyGuard keys(c10::default_included_set, c10::default_excluded_set);
    c10::InferenceMode autograd(false);
    OnDevice device(OnDevice::index_outside());
    if (auto op = c10::Dispatcher::singleton().findSchema({name, ""}))
        op->callBoxedForDispatchKey(c10::DispatchKey::CPU, stack);
    return stack;
}

bool should_stop() {
    try {
        if (engine->is_main_thread())
            call_python("anygpu::run_signal_handlers");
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

void announce(const std::string &notices, const std::string &end_of_search) {
    call_python("anygpu::announce", {notices, end_of_search});
}

bool is_inside_getitem() {
    torch::jit::Stack answer = call_python("anygpu::is_inside_getitem");
    return !answer.empty() && answer[0].toBool();
}

} // namespace anygpu
