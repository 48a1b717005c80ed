// Runs an operator on PyTorch's CPU, never silently. It is also where a call that the engine
// refused gets PyTorch's own error, since a call that fails on the CPU too is no fallback.
#pragma once

#include "pytorch/engine.h"

#include <ATen/core/dispatch/Dispatcher.h>

namespace anygpu {

void fall_back(const c10::OperatorHandle &op, torch::jit::Stack *stack);
// Falls back to the CPU's kernel for another layout, such as a sparse one.
void fall_back_to(c10::DispatchKey cpu_key, const c10::OperatorHandle &op,
                  torch::jit::Stack *stack);

// A value to be filled in may be an element of the target: x.fill_(x[0]).
inline bool is_read_first(const c10::Argument &argument) {
    return argument.name() == "value" || argument.name() == "values";
}

// Asks the installed PyTorch's CPU about something that differs between releases. False if it
// throws.
bool holds_on_cpu(c10::function_ref<bool()> question);

// Counts a fallback, then warns or throws as ANYGPU_FALLBACK says. The cause follows "since".
void note_fallback(const std::string &name, const std::string &cause);
std::string fallback_counts();

} // namespace anygpu
