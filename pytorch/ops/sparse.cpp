// A product is the engine's sum of segments. The rest is dense operators on indices and values.
#include "pytorch/ops/sparse.h"

#include "pytorch/device/memory.h"
#include "pytorch/dispatch/call.h"

#include <ATen/ExpandUtils.h>
#include <ATen/native/Resize.h>
#include <ATen/native/SparseTensorUtils.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/_unique2.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/result_type.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/stack.h>

namespace anygpu {
namespace {

using at::Tensor;

// ---- Indices

Tensor compressed(const Tensor &sorted_rows, int64_t count) {
    return at::searchsorted(sorted_rows, at::arange(count + 1, sorted_rows.options()));
}

Tensor expanded(const Tensor &bounds, int64_t count) {
    return at::searchsorted(bounds, at::arange(count, bounds.options()), false, true).sub(1);
}

Tensor &into_indices(Tensor &out, const Tensor &indices) {
    at::native::resize_output(out, indices.sizes());
    return out.copy_(indices);
}

Tensor &compress_indices(const Tensor &rows, int64_t count, bool, Tensor &out) {
    return into_indices(out, compressed(rows.reshape(-1), count));
}

Tensor &expand_indices(const Tensor &bounds, const Tensor &others, bool, bool transposes,
                       Tensor &out) {
    Tensor places = at::arange(others.size(-1), bounds.options()).expand(others.sizes());
    Tensor own = at::searchsorted(bounds, places.contiguous(), false, true).sub(1);
    std::vector<Tensor> lines;
    for (int64_t d = 0; d + 1 < others.dim(); d++) {
        c10::DimVector shape(others.dim(), 1);
        shape[d] = others.size(d);
        lines.push_back(at::arange(shape[d], own.options()).view(shape).expand_as(own));
    }
    lines.push_back(transposes ? others : own);
    lines.push_back(transposes ? own : others);
    return into_indices(out, at::stack(lines).flatten(1));
}

// What names a dense tensor's elements at a COO tensor's indices.
c10::List<std::optional<Tensor>> places_of(const Tensor &sparse) {
    c10::List<std::optional<Tensor>> places;
    for (const Tensor &line : sparse._indices().unbind())
        places.push_back(line);
    return places;
}

Tensor with_members(const Tensor &model, const Tensor &indices, const Tensor &values,
                    bool is_coalesced) {
    return at::_sparse_coo_tensor_unsafe(indices, values, model.sizes(),
                                         values.options().layout(c10::kSparse), is_coalesced);
}

Tensor coalesced(const Tensor &sparse) {
    Tensor indices = sparse._indices(), values = sparse._values();
    if (sparse._nnz() < 2)
        return with_members(sparse, indices.clone(), values.clone(), true);
    Tensor flat = indices.new_zeros({sparse._nnz()});
    for (int64_t d = 0; d < sparse.sparse_dim(); d++)
        flat = indices[d].add(flat, sparse.size(d));
    auto [distinct, places, counts] = at::_unique2(flat, true, true);
    c10::DimVector sizes(values.sizes());
    sizes[0] = distinct.numel();
    return with_members(
        sparse, indices.new_zeros({indices.size(0), sizes[0]}).index_copy_(1, places, indices),
        values.new_zeros(sizes).index_add_(0, places, values), true);
}

// ---- Arithmetic. Each function gives an undefined tensor for what it does not take.

bool is_dense(const Tensor &tensor) { return tensor.layout() == c10::kStrided; }

bool is_plain_matrix(const Tensor &tensor) {
    c10::Layout layout = tensor.layout();
    return tensor.dim() == 2 &&
           (is_dense(tensor) ||
            (layout != c10::kSparseBsr && layout != c10::kSparseBsc && tensor.dense_dim() == 0));
}

Tensor sparse_times_dense(const Tensor &sparse, const Tensor &dense) {
    Tensor bounds, columns, values = sparse.is_sparse() ? sparse._values() : sparse.values();
    if (sparse.layout() == c10::kSparseCsr) {
        bounds = sparse.crow_indices(), columns = sparse.col_indices();
    } else {
        Tensor rows = sparse.is_sparse() ? sparse._indices()[0] : sparse.row_indices();
        columns = sparse.is_sparse() ? sparse._indices()[1]
                                     : expanded(sparse.ccol_indices(), rows.numel());
        if (!sparse.is_sparse() || !sparse.is_coalesced()) {
            Tensor order =
                rows.to(sparse.size(0) < INT32_MAX ? c10::kInt : c10::kLong).argsort(true);
            for (Tensor *member : {&rows, &columns, &values})
                *member = member->index_select(0, order);
        }
        bounds = compressed(rows, sparse.size(0));
    }
    Tensor terms = dense.resolve_neg().contiguous();
    Frame frame("addmm");
    auto read = [&](const Tensor &x) { return view_of(frame, x, Call::dtype(x.scalar_type())); };
    const view *product =
        engine->op_sparse_product(frame, read(bounds), read(columns), read(values), read(terms));
    check(frame.status());
    return tensor_of(product);
}

Tensor product_plus(const Tensor &addend, const Tensor &left, const Tensor &right,
                    const c10::Scalar &beta, const c10::Scalar &alpha) {
    c10::ScalarType type = left.scalar_type();
    if (!is_dense(addend) || is_dense(left) == is_dense(right) || !is_plain_matrix(left) ||
        !is_plain_matrix(right) || left.size(1) != right.size(0) || right.scalar_type() != type ||
        addend.scalar_type() != type || !c10::isFloatingType(type) || !engine_dtype(type) ||
        (beta.toDouble() != 0 &&
         !at::is_expandable_to(addend.sizes(), {left.size(0), right.size(1)})))
        return {};
    Tensor product = is_dense(right) ? sparse_times_dense(left, right)
                                     : sparse_times_dense(right.t(), left.t()).t().contiguous();
    product = alpha.toDouble() == 1 ? product : product.mul(alpha);
    return (beta.toDouble() == 0 ? product : product.add(addend, beta)).to(type);
}

Tensor sum_of_sparse(const Tensor &first, const Tensor &second, const c10::Scalar &alpha) {
    if (!first.is_sparse() || !second.is_sparse() || first.sparse_dim() != second.sparse_dim())
        return {};
    Tensor scaled =
        second._values().new_zeros({}, at::result_type(first, second)).add(second._values(), alpha);
    Tensor sum = with_members(first, at::cat({first._indices(), second._indices()}, 1),
                              at::cat({first._values(), scaled}), false);
    // Repeated sums must not grow for ever.
    bool are_coalesced = first.is_coalesced() && second.is_coalesced();
    return are_coalesced || sum._values().numel() > sum.numel() ? coalesced(sum) : sum;
}

// In place, this visits only the elements that it changes.
Tensor sum_with_dense(const Tensor &dense, const Tensor &given, const c10::Scalar &alpha,
                      const Tensor &out) {
    Tensor sparse = given.to_sparse();
    c10::ScalarType type = at::result_type(dense, sparse);
    if (sparse.sparse_dim() == 0 || !c10::canCast(type, out.scalar_type()))
        return {};
    Tensor sum =
        out.is_same(dense) && type == out.scalar_type() ? dense : dense.to(type, false, true);
    return sum.index_put_(places_of(sparse), sum.new_zeros({}).add(sparse._values(), alpha), true);
}

Tensor at_places_of(const Tensor &mask, const Tensor &dense) {
    if (!mask.is_sparse() || !is_dense(dense) || mask.sizes() != dense.sizes() ||
        mask.sparse_dim() == 0)
        return {};
    return with_members(mask, mask._indices().clone(), dense.index(places_of(mask)),
                        mask.is_coalesced());
}

Tensor product_of_elements(const Tensor &first, const Tensor &second) {
    const Tensor &sparse = first.is_sparse() ? first : second;
    const Tensor &dense = first.is_sparse() ? second : first;
    if (!sparse.is_sparse() || !is_dense(dense))
        return {};
    Tensor factors = dense.dim() == 0 ? dense : at_places_of(sparse, dense);
    if (!factors.defined())
        return {};
    return with_members(sparse, sparse._indices().clone(),
                        sparse._values().mul(dense.dim() == 0 ? dense : factors._values()),
                        sparse.is_coalesced());
}

// The elements of a product that a CSR matrix has places for.
Tensor sampled_product(const Tensor &model, const Tensor &left, const Tensor &right,
                       const c10::Scalar &beta, const c10::Scalar &alpha) {
    if (model.layout() != c10::kSparseCsr || !is_plain_matrix(model) || !is_dense(left) ||
        !is_dense(right) || left.dim() != 2 || right.dim() != 2 || left.size(1) != right.size(0) ||
        model.sizes() != c10::IntArrayRef{left.size(0), right.size(1)} ||
        left.dtype() != model.dtype() || right.dtype() != model.dtype())
        return {};
    Tensor result = model.clone(), values = result.values(), columns = model.col_indices();
    Tensor rows = expanded(model.crow_indices(), columns.numel());
    Tensor sums =
        left.index_select(0, rows).mul(right.t().index_select(0, columns)).sum(1).mul(alpha);
    values.copy_(beta.toComplexDouble() == 0.0 ? sums : sums.add(values, beta));
    return result;
}

Tensor result_of(std::string_view name, c10::ArrayRef<c10::IValue> given) {
    auto tensor = [&](size_t position) { return given[position].toTensor(); };
    if (name == "_coalesce")
        return coalesced(tensor(0));
    if (name == "addmm" || name == "addmm.out")
        return product_plus(tensor(0), tensor(1), tensor(2), given[3].toScalar(),
                            given[4].toScalar());
    if ((name == "mm" || name == "mm.out") && tensor(0).dim() == 2)
        return product_plus(tensor(0).new_empty({0}, {}, c10::kStrided, {}, {}), tensor(0),
                            tensor(1), 0, 1);
    if (name == "addmv.out" && tensor(0).dim() <= 1 && tensor(2).dim() == 1) {
        Tensor column = product_plus(tensor(0).unsqueeze(-1), tensor(1), tensor(2).unsqueeze(1),
                                     given[3].toScalar(), given[4].toScalar());
        return column.defined() ? column.squeeze(1) : column;
    }
    if (name == "add.out" && tensor(0).sizes() == tensor(1).sizes())
        return is_dense(tensor(0))
                   ? sum_with_dense(tensor(0), tensor(1), given[2].toScalar(), tensor(3))
                   : sum_of_sparse(tensor(0), tensor(1), given[2].toScalar());
    if (name == "sparse_sampled_addmm")
        return sampled_product(tensor(0), tensor(1), tensor(2), given[3].toScalar(),
                               given[4].toScalar());
    if (name.starts_with("_to_sparse_cs") && is_plain_matrix(tensor(0)) && given[1].isNone())
        return name.ends_with('r') ? tensor(0).to_sparse().to_sparse_csr()
                                   : tensor(0).to_sparse().to_sparse_csc();
    if (name == "mul.out")
        return product_of_elements(tensor(0), tensor(1));
    return name == "sparse_mask" ? at_places_of(tensor(1), tensor(0)) : Tensor();
}

// PyTorch's own kernel for these finds the elements through operators that any device has.
void convert_as_the_cpu_does(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    OnDevice guard(torch::jit::last(*stack, op.schema().arguments().size()));
    op.callBoxedForDispatchKey(c10::DispatchKey::CPU, *stack);
}

} // namespace

bool try_sparse_arithmetic(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    size_t count = op.schema().arguments().size();
    c10::ArrayRef<c10::IValue> given = torch::jit::last(*stack, count);
    OnDevice guard(given);
    for (const c10::IValue &argument : given)
        if (argument.isTensor() && argument.toTensor().defined() &&
            argument.toTensor().device() != the_device() &&
            !(argument.toTensor().is_cpu() && argument.toTensor().dim() == 0))
            return false;
    Tensor out = op.schema().arguments().back().is_out() ? given.back().toTensor() : Tensor();
    if (out.defined() && !is_dense(out) && !out.is_sparse())
        return false;
    Tensor result = result_of(c10::toString(op.operator_name()).substr(strlen("aten::")), given);
    if (!result.defined() ||
        (out.defined() && (out.layout() != result.layout() ||
                           !c10::canCast(result.scalar_type(), out.scalar_type()))))
        return false;
    if (out.defined() && out.is_sparse()) {
        at::sparse::get_sparse_impl(out)->raw_resize_(result.sparse_dim(), result.dense_dim(),
                                                      result.sizes());
        at::sparse::alias_into_sparse(out, result._indices(),
                                      result._values().to(out.scalar_type()));
        out._coalesced_(result.is_coalesced());
    } else if (out.defined() && !out.is_same(result)) {
        at::native::resize_output(out, result.sizes());
        out.copy_(result);
    }
    torch::jit::drop(*stack, count);
    stack->emplace_back(out.defined() ? out : result);
    return true;
}

void install_sparse_conversions(torch::Library &library) {
    library.impl("_convert_indices_from_coo_to_csr.out", TORCH_FN(compress_indices));
    library.impl("_convert_indices_from_csr_to_coo.out", TORCH_FN(expand_indices));
    for (const char *name : {"_to_sparse", "_to_sparse.sparse_dim", "_to_sparse_csr",
                             "_to_sparse_csc", "_to_sparse_bsr", "_to_sparse_bsc"})
        library.impl(name, torch::CppFunction::makeFromBoxedFunction<&convert_as_the_cpu_does>());
}

} // namespace anygpu
