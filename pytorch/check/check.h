// ANYGPU_CHECK: each operator is repeated on PyTorch's CPU, and the first disagreement throws.
#pragma once

#include "pytorch/engine.h"

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

namespace anygpu {

inline bool is_checking = false;

// Writes the place in the user's program that is running, as text.
using LineFinder = void (*)(char *text, size_t capacity);
void start_checking(LineFinder finder);

// A line for each outcome of each operator: the outcome, the name and a count, with spaces between.
std::string check_counts();

// One checked call. It is constructed before the device overwrites any of the arguments.
class CheckedCall {
  public:
    CheckedCall(const c10::FunctionSchema &schema, c10::ArrayRef<c10::IValue> arguments);

    // Compares the results, and the arguments that were written, with the CPU's.
    void finish(c10::ArrayRef<c10::IValue> results) const;

  private:
    const c10::FunctionSchema &schema;
    torch::jit::Stack on_device, on_cpu;
};

// Checks a call that has already returned, of an overload that writes no argument.
void check_call(const char *overload, c10::ArrayRef<c10::IValue> arguments,
                c10::ArrayRef<c10::IValue> results);

} // namespace anygpu
