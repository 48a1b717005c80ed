#include "pytorch/dispatch/sparse.h"

#include "pytorch/dispatch/fallback.h"
#include "pytorch/dispatch/mirror.h"
#include "pytorch/ops/sparse.h"

namespace anygpu {
namespace {

// Whether PyTorch's kernel works on the members only through operators that any device has, or
// through other sparse ones. It is then the kernel that CUDA has too.
bool needs_no_kernel_of_ours(const c10::FunctionSchema &schema) {
    // clang-format off
    constexpr std::string_view names[] = {
        "empty", "empty_like", "zeros", "zero_", "clone", "copy_", "copy_sparse_to_sparse_",
        "_sparse_coo_tensor_with_dims", "_sparse_coo_tensor_with_dims_and_tensors",
        "resize_", "resize_as_sparse_", "sparse_resize_", "sparse_resize_and_clear_",
        "sparse_dim", "dense_dim", "_dimI", "_dimV", "_nnz", "is_coalesced", "_coalesced_",
        "is_pinned", "_pin_memory",
        "_to_dense", "cat", "mv", "sum", "pow",
        "sub", "sub_", "div", "div_", "neg", "neg_", "abs", "abs_", "sqrt", "sqrt_", "relu", "relu_",
        "tanh", "tanh_", "isnan", "isinf"};
    // These call their out= forms, or with compressed layouts work on the values.
    constexpr std::string_view overloads[] = {"aten::add.Tensor", "aten::add_.Tensor",
        "aten::mul.Tensor", "aten::mul_.Tensor", "aten::mul.Scalar", "aten::mul_.Scalar"};
    // clang-format on
    const std::vector<c10::Argument> &results = schema.returns();
    bool is_view = !results.empty() && results[0].alias_info() && !is_written(results[0]);
    return is_view || std::ranges::count(names, schema.name().substr(strlen("aten::"))) > 0 ||
           std::ranges::count(overloads, c10::toString(schema.operator_name())) > 0;
}

// Between two compressed layouts, PyTorch's kernel needs one of the device's own.
bool converts_by_way_of_coo(const c10::FunctionSchema &schema, const torch::jit::Stack &stack) {
    if (!schema.name().starts_with("aten::_to_sparse"))
        return false;
    c10::ArrayRef<c10::IValue> given = torch::jit::last(stack, schema.arguments().size());
    bool gives_coo = schema.name() == "aten::_to_sparse" &&
                     (!schema.overload_name().empty() || given[1].isNone() ||
                      given[1].toLayout() == c10::kSparse);
    return gives_coo ||
           (given[0].toTensor().is_sparse() && schema.name().starts_with("aten::_to_sparse_cs"));
}

template <c10::DispatchKey cpu_key>
void use_pytorchs_kernel(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    OnDevice guard(torch::jit::last(*stack, op.schema().arguments().size()));
    op.redispatchBoxed(c10::DispatchKeySet(cpu_key), stack);
}

template <c10::DispatchKey cpu_key>
void compute_sparse(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    if (converts_by_way_of_coo(op.schema(), *stack))
        use_pytorchs_kernel<cpu_key>(op, stack);
    else if (!try_sparse_arithmetic(op, stack))
        fall_back_to(cpu_key, op, stack);
}

// Each operator by name: a kernel meant for dense tensors would take precedence over a catch-all.
template <c10::DispatchKey cpu_key> void install_sparse_layout(c10::DispatchKey own_key) {
    torch::Library &library = library_for(own_key);
    c10::Dispatcher &dispatcher = c10::Dispatcher::singleton();
    for (const c10::OperatorName &name : dispatcher.getAllOpNames()) {
        std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
        if (!op || !name.name.starts_with("aten::") || !op->hasKernelForDispatchKey(cpu_key))
            continue;
        library.impl(
            c10::toString(name).c_str(),
            needs_no_kernel_of_ours(op->schema())
                ? torch::CppFunction::makeFromBoxedFunction<&use_pytorchs_kernel<cpu_key>>()
                : torch::CppFunction::makeFromBoxedFunction<&compute_sparse<cpu_key>>());
    }
}

} // namespace

std::vector<at::Tensor> sparse_members(const at::Tensor &tensor) {
    switch (tensor.layout()) {
    case c10::kSparse:
        return {tensor._indices(), tensor._values()};
    case c10::kSparseCsr:
    case c10::kSparseBsr:
        return {tensor.crow_indices(), tensor.col_indices(), tensor.values()};
    case c10::kSparseCsc:
    case c10::kSparseBsc:
        return {tensor.ccol_indices(), tensor.row_indices(), tensor.values()};
    default:
        return {};
    }
}

void write_sparse_back(const at::Tensor &target, const at::Tensor &copy,
                       c10::ArrayRef<at::Tensor> former) {
    std::vector<at::Tensor> members = sparse_members(copy);
    auto stayed = [](const at::Tensor &member, const at::Tensor &before) {
        return member.is_set_to(before);
    };
    // Other tensors may share the members. They see the change only where they would on the CPU.
    if (target.sizes() != copy.sizes() ||
        !std::equal(members.begin(), members.end(), former.begin(), stayed)) {
        if (copy.is_sparse())
            target.sparse_resize_and_clear_(copy.sizes(), copy.sparse_dim(), copy.dense_dim());
        else
            target.resize_as_sparse_(copy);
        target.copy_(copy);
        return;
    }
    std::vector<at::Tensor> targets = sparse_members(target);
    for (size_t i = 0; i < members.size(); i++)
        targets[i].copy_(members[i]);
    if (copy.is_sparse())
        target._coalesced_(copy.is_coalesced());
}

void install_sparse() {
    install_sparse_layout<c10::DispatchKey::SparseCPU>(c10::DispatchKey::SparsePrivateUse1);
    install_sparse_layout<c10::DispatchKey::SparseCsrCPU>(c10::DispatchKey::SparseCsrPrivateUse1);
}

} // namespace anygpu
