// Nested tensors. Jagged ones are Python's, over two conversions. Their unfused attention goes
// through strided ones, whose kernels for the CPU are used where they only call other operators.
#include "pytorch/dispatch/kernel.h"

namespace anygpu {
namespace {

const view *only_starts(Call &call) {
    c10::ArrayRef<c10::IValue> levels = call["offsets"].toListRef();
    Call::require(levels.size() == 1);
    return call.tensor(levels[0]);
}

void pad_jagged(Call &call) {
    const view *values = call.tensor("values");
    c10::DimVector lengths = call["max_lengths"].toDimVector();
    Call::require(lengths.size() == 1);
    const view *filler = Call::fitting(call.operand(call["padding_value"]), values);
    call.give(engine->op_pad_sequences(call, values, only_starts(call), lengths[0], filler));
}

void pack_jagged(Call &call) {
    const view *starts = only_starts(call);
    int64_t total = call["total_L"].toOptional<int64_t>().value_or(0);
    Call::require(starts->layout.rank == 1);
    if (call["total_L"].isNone())
        engine->op_to_host(call, &total,
                           engine->op_cast(call, engine->op_select(call, starts, 0, -1), AG_INT64));
    call.give(engine->op_pack_sequences(call, call.tensor("dense"), starts, total));
}

template <c10::DispatchKey cpu_key>
void borrow_kernel(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    op.redispatchBoxed(c10::DispatchKeySet(cpu_key), stack);
}

template <c10::DispatchKey cpu_key>
void borrow_kernels(torch::Library &library, std::initializer_list<const char *> overloads) {
    for (const char *overload : overloads)
        if (auto op = find_operator(overload); op && op->hasKernelForDispatchKey(cpu_key))
            library.impl(overload,
                         torch::CppFunction::makeFromBoxedFunction<&borrow_kernel<cpu_key>>());
}

} // namespace

void install_nested(torch::Library &library) {
    install_rows(library,
                 {{"_jagged_to_padded_dense_forward", pad_jagged},
                  {"_padded_dense_to_jagged_forward", pack_jagged}},
                 Call::CONTIGUOUS);
    borrow_kernels<c10::DispatchKey::CPU>(library,
                                          {"_nested_from_padded", "_nested_view_from_buffer"});
    // clang-format off
    borrow_kernels<c10::DispatchKey::NestedTensorCPU>(library_for(c10::DispatchKey::NestedTensorPrivateUse1), {
        "_nested_tensor_size", "_nested_tensor_strides", "_nested_tensor_storage_offsets", "is_same_size",
        "alias", "detach", "transpose.int", "unbind.int", "values", "clone", "copy_", "_to_copy", "empty_like",
        "to_padded_tensor", "_nested_from_padded_and_nested_example",
        "add.Tensor", "add_.Tensor", "mul.Scalar", "mul.Tensor", "div.Scalar", "div.Tensor",
        "matmul", "matmul_backward", "_softmax", "_safe_softmax", "_softmax_backward_data",
        "isneginf", "all.dim", "where.self", "where.self_out", "native_dropout", "native_dropout_backward",
    });
    // clang-format on
}

} // namespace anygpu
