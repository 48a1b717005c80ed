// A checked call, repeated on PyTorch's CPU.
#pragma once

#include "pytorch/engine.h"

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

namespace anygpu::checking {

struct Output {
    std::string name;
    at::Tensor tensor; // undefined where there is nothing to compare
};
using Outputs = std::vector<Output>;

// The tensors that a call has returned, and then any others that it may have written.
Outputs outputs_of(const c10::FunctionSchema &schema, c10::ArrayRef<c10::IValue> arguments,
                   c10::ArrayRef<c10::IValue> results);

inline bool is_inexact(c10::ScalarType type) {
    return c10::isFloatingType(type) || c10::isComplexType(type);
}

// The real or the complex dtype, as `type` is, of this precision.
inline c10::ScalarType at_precision(c10::ScalarType type, c10::ScalarType precision) {
    return c10::isComplexType(type) ? c10::toComplexType(precision) : precision;
}

class Reference {
  public:
    // The arguments are on the CPU, and are never written.
    Reference(const c10::FunctionSchema &called, const torch::jit::Stack &given);

    // As for a Call, only "name?" may be missing, and is then None.
    c10::IValue operator[](std::string_view argument) const;
    bool is_any_of(std::initializer_list<std::string_view> names) const;
    bool is_random() const;

    // The CPU's outputs, in three precisions. Each function gives nothing if the CPU refuses the
    // call.
    std::optional<Outputs> as_given() const;
    std::optional<Outputs> in_float64() const;
    // In float32 or wider, with each float input shrunk at random by up to this share.
    std::optional<Outputs> disturbed(double share, at::Generator &noise) const;

    const c10::FunctionSchema &schema;
    const torch::jit::Stack &arguments;
    const std::string name; // "add", for aten::add_.Tensor too

  private:
    using Change = c10::function_ref<at::Tensor(const at::Tensor &)>;
    torch::jit::Stack widened(c10::ScalarType precision, Change change) const;
    std::optional<Outputs> run(torch::jit::Stack given) const;
};

} // namespace anygpu::checking
