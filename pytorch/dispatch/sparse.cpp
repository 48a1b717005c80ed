#include "pytorch/dispatch/sparse.h"

#include "pytorch/dispatch/fallback.h"
#include "pytorch/dispatch/mirror.h"
#include "pytorch/install.h"

namespace anygpu {
namespace {

// Whether PyTorch's kernel only arranges the members, through operators that any device has.
bool only_arranges_members(const c10::FunctionSchema &schema) {
    // clang-format off
    constexpr std::string_view names[] = {
        "empty", "empty_like", "zeros", "zero_", "clone", "copy_", "copy_sparse_to_sparse_",
        "_sparse_coo_tensor_with_dims", "_sparse_coo_tensor_with_dims_and_tensors",
        "resize_", "resize_as_sparse_", "sparse_resize_", "sparse_resize_and_clear_",
        "sparse_dim", "dense_dim", "_dimI", "_dimV", "_nnz", "is_coalesced", "_coalesced_",
        "is_pinned", "_pin_memory"};
    // clang-format on
    const std::vector<c10::Argument> &results = schema.returns();
    bool is_view = !results.empty() && results[0].alias_info() && !is_written(results[0]);
    return is_view || std::count(std::begin(names), std::end(names),
                                 schema.name().substr(strlen("aten::"))) > 0;
}

template <c10::DispatchKey cpu_key>
void arrange_members(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    OnDevice guard(torch::jit::last(*stack, op.schema().arguments().size()));
    op.redispatchBoxed(c10::DispatchKeySet(cpu_key), stack);
}

template <c10::DispatchKey cpu_key>
void fall_back_sparse(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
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
        library.impl(c10::toString(name).c_str(),
                     only_arranges_members(op->schema())
                         ? torch::CppFunction::makeFromBoxedFunction<&arrange_members<cpu_key>>()
                         : torch::CppFunction::makeFromBoxedFunction<&fall_back_sparse<cpu_key>>());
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
