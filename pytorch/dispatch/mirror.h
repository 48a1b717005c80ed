// A call's arguments on PyTorch's CPU, and the way back for what it writes and returns.
#pragma once

#include "pytorch/engine.h"

#include <ATen/core/dispatch/Dispatcher.h>

namespace anygpu {

inline bool is_written(const c10::Argument &argument) {
    return argument.alias_info() && argument.alias_info()->isWrite();
}

// Batch norm updates its running statistics without its schema saying so.
inline bool may_be_written(const c10::Argument &argument) {
    return is_written(argument) || argument.name() == "running_mean" ||
           argument.name() == "running_var";
}

// The value with each defined tensor changed, whether it stands alone or in lists.
c10::IValue with_each_tensor(const c10::IValue &value,
                             c10::function_ref<at::Tensor(const at::Tensor &)> change);

// The overrideable convolutions exist for devices like this one; the CPU has the ordinary ones,
// whose arguments differ. Any other operator is its own.
c10::OperatorHandle cpu_operator(const c10::OperatorHandle &op, torch::jit::Stack &arguments);

class Mirror {
  public:
    explicit Mirror(const c10::FunctionSchema &called) : schema(called) {}

    c10::IValue argument_for_cpu(const c10::Argument &argument, const c10::IValue &value);
    // The copies do not overlap, so the CPU's kernel cannot make these checks.
    void check_overlaps() const;
    void write_back() const;
    c10::IValue result_for_device(const c10::Argument &result, const c10::IValue &value) const;

  private:
    struct Pair {
        at::Tensor on_device, on_cpu;
        std::vector<at::Tensor> members; // of a sparse `on_cpu`, before the call
        bool is_written, is_read_first;
    };

    at::Tensor copy_of(const at::Tensor &tensor, const c10::Argument &argument);

    const c10::FunctionSchema &schema;
    std::vector<Pair> pairs;
};

} // namespace anygpu
