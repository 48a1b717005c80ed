// Linear algebra. What PyTorch would raise an error for is refused, and so gets that error.
#include "pytorch/dispatch/kernel.h"

#include <ATen/ExpandUtils.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/view_as_real.h>

namespace anygpu {
namespace {

// Translates between tensors whose batches broadcast and the engine's matrices.
class Matrices {
  public:
    Matrices(Call &served, std::initializer_list<const char *> names) : call(served) {
        for (const char *name : names) {
            const at::Tensor &given = call[name].toTensor();
            Call::require(given.dim() >= 2 &&
                          (name == *names.begin() || given.scalar_type() == type));
            type = given.scalar_type();
            c10::IntArrayRef own = batch_sizes(given);
            Call::require(at::are_expandable(batch, own));
            batch = at::infer_size_dimvector(batch, own);
        }
        Call::require(type != c10::kComplexHalf);
    }

    static c10::IntArrayRef batch_sizes(const at::Tensor &matrices) {
        return matrices.sizes().slice(0, matrices.dim() - 2);
    }

    const view *read(const at::Tensor &given) {
        at::Tensor plain = given.resolve_conj().resolve_neg();
        return flattened(plain.is_complex() ? at::view_as_real(plain) : plain.unsqueeze(-1), 3);
    }
    const view *read(const char *name) { return read(call[name].toTensor()); }
    const view *adjoint_if(bool condition, const view *matrices) {
        return condition ? engine->op_adjoint(call, matrices) : matrices;
    }

    // A vector for each matrix, whose batch does not broadcast.
    const at::Tensor &vectors(const char *name, const char *beside) {
        const at::Tensor &given = call[name].toTensor();
        Call::require(given.dim() >= 1 && given.sizes().slice(0, given.dim() - 1) ==
                                              batch_sizes(call[beside].toTensor()));
        return given;
    }
    lu read_lu(const char *factors, const char *pivots) {
        return {read(factors), flattened(vectors(pivots, factors), 1), nullptr};
    }
    qr read_qr(const char *factors, const char *taus) {
        return {read(factors), read(vectors(taus, factors).unsqueeze(-1))};
    }

    // Each of the batch has `rank` dimensions in the result. nullptr gives an empty tensor.
    void give(const view *results, int rank, Call::Layout order = Call::COLUMN_MAJOR) {
        Call::check_status(call.status());
        if (!results) {
            give_nothing(type);
            return;
        }
        c10::DimVector sizes = batch;
        sizes.append(results->layout.sizes + 1, results->layout.sizes + 1 + rank);
        layout shape = call.shape(sizes);
        bool has_parts = results->layout.rank == 4,
             is_complex = has_parts && parts_of(results) == 2;
        auto part = [&](int number) {
            return engine->op_reshape(
                call, has_parts ? engine->op_select(call, results, MATRIX_PART, number) : results,
                &shape);
        };
        c10::ScalarType own = torch_dtype(results->dtype);
        call.lay_out(rank == 2 ? order : Call::CONTIGUOUS);
        call.give({part(0), is_complex ? part(1) : nullptr},
                  is_complex ? c10::toComplexType(own) : own);
    }

    void give_nothing(c10::ScalarType own) {
        layout empty = call.shape({0});
        call.lay_out(Call::CONTIGUOUS);
        call.give({engine->op_empty(call, open_stream(), AG_FLOAT32, &empty), nullptr}, own);
    }

    // Waits for the device.
    bool has_any(const view *values) {
        bool found = false;
        engine->op_to_host(call, &found, engine->op_reduce(call, REDUCE_ANY, values, ~0U));
        Call::check_status(call.status());
        return found;
    }

    c10::DimVector batch;
    c10::ScalarType type = c10::ScalarType::Undefined;

  private:
    const view *flattened(const at::Tensor &given, int rank) {
        c10::IntArrayRef each = given.sizes().slice(given.dim() - rank);
        c10::DimVector whole = batch, flat{c10::multiply_integers(batch)};
        whole.append(each.begin(), each.end());
        flat.append(each.begin(), each.end());
        layout shapes[] = {call.shape(whole), call.shape(flat)};
        return engine->op_reshape(
            call, engine->op_expand(call, call.tensor(call.hold(given)), &shapes[0]), &shapes[1]);
    }

    Call &call;
};

// X A = B is the adjoint of A* X* = B*.
void solve_triangular(Call &call) {
    Matrices matrices(call, {"self", "B"});
    bool is_right = !call.flag("left");
    const view *solutions =
        engine->op_solve_triangular(call, matrices.adjoint_if(is_right, matrices.read("self")),
                                    {call.flag("upper") != is_right, call.flag("unitriangular")},
                                    matrices.adjoint_if(is_right, matrices.read("B")));
    matrices.give(matrices.adjoint_if(is_right, solutions), 2);
}

void solve_triangular_with_copy(Call &call) {
    Matrices matrices(call, {"self", "A"});
    const at::Tensor &given = call["A"].toTensor();
    bool transposes = call.flag("transpose");
    matrices.give(
        engine->op_solve_triangular(call, matrices.read(transposes ? given.mT() : given),
                                    {call.flag("upper") != transposes, call.flag("unitriangular")},
                                    matrices.read("self")),
        2);
    matrices.give(matrices.read(given), 2);
}

void cholesky_factor(Call &call) {
    Matrices matrices(call, {"self"});
    bool upper = call.flag("upper"), gives_info = call.schema.returns().size() == 2;
    const view *info = nullptr;
    const view *lower =
        engine->op_cholesky(call, matrices.adjoint_if(upper, matrices.read("self")), &info);
    Call::require((gives_info && !call.flag("check_errors")) || !matrices.has_any(info));
    matrices.give(matrices.adjoint_if(upper, lower), 2);
    if (gives_info)
        matrices.give(info, 0);
}

void solve_by_cholesky(Call &call) {
    Matrices matrices(call, {"self", "A"});
    const view *lower = matrices.adjoint_if(call.flag("upper"), matrices.read("A"));
    matrices.give(engine->op_cholesky_solve(call, lower, matrices.read("self")), 2);
}

void invert_by_cholesky(Call &call) {
    Matrices matrices(call, {"self"});
    const at::Tensor &given = call["self"].toTensor();
    Call::require(!given.diagonal(0, -2, -1).eq(0).any().item<bool>());
    at::Tensor identity = given.new_zeros({given.size(-2), given.size(-2)});
    identity.diagonal().fill_(1);
    const view *lower = matrices.adjoint_if(call.flag("upper"), matrices.read(given));
    matrices.give(engine->op_cholesky_solve(call, lower, matrices.read(identity)), 2);
}

void lu_factors(Call &call) {
    Matrices matrices(call, {"A"});
    lu found = engine->op_lu(call, matrices.read("A"), call.flag("pivot"));
    Call::require(!call.flag("check_errors") || !matrices.has_any(found.info));
    matrices.give(found.factors, 2);
    matrices.give(found.pivots, 1);
    matrices.give(found.info, 0);
}

void solve_by_lu(Call &call) {
    Matrices matrices(call, {"LU", "B"});
    lu given = matrices.read_lu("LU", "pivots");
    bool is_right = !call.flag("left");
    const view *solutions = engine->op_lu_solve(call, &given, call.flag("adjoint") != is_right,
                                                matrices.adjoint_if(is_right, matrices.read("B")));
    matrices.give(matrices.adjoint_if(is_right, solutions), 2,
                  is_right ? Call::CONTIGUOUS : Call::COLUMN_MAJOR);
}

void unpack_lu(Call &call) {
    Matrices matrices(call, {"LU_data"});
    call.ignore_the_rest();
    const view *factors = matrices.read("LU_data"), *permutation = nullptr;
    if (call.flag("unpack_pivots")) {
        lu given = matrices.read_lu("LU_data", "LU_pivots");
        permutation = engine->op_lu_permutation(call, &given);
    }
    matrices.give(permutation, 2, Call::CONTIGUOUS);
    for (bool upper : {false, true})
        matrices.give(call.flag("unpack_data") ? engine->op_lu_triangle(call, factors, upper)
                                               : nullptr,
                      2, Call::CONTIGUOUS);
}

void reflections(Call &call) {
    Matrices matrices(call, {"self"});
    qr found = engine->op_qr(call, matrices.read("self"));
    matrices.give(found.factors, 2);
    matrices.give(found.taus, 1);
}

void qr_factors(Call &call) {
    Matrices matrices(call, {"A"});
    const std::string &mode = call["mode"].toStringRef();
    Call::require(mode == "reduced" || mode == "complete" || mode == "r");
    qr found = engine->op_qr(call, matrices.read("A"));
    int64_t count = height_of(mode == "complete" ? found.factors : found.taus);
    matrices.give(mode == "r" ? nullptr : engine->op_qr_columns(call, &found, count), 2);
    matrices.give(engine->op_qr_triangle(call, &found, count), 2);
}

void product_of_reflections(Call &call) {
    Matrices matrices(call, {"input"});
    qr given = matrices.read_qr("input", "tau");
    Call::require(height_of(given.factors) >= width_of(given.factors));
    matrices.give(engine->op_qr_columns(call, &given, width_of(given.factors)), 2);
}

void product_with_reflections(Call &call) {
    Matrices matrices(call, {"self", "input3"});
    matrices.vectors("input2", "input3");
    qr given = matrices.read_qr("self", "input2");
    Call::require(height_of(given.taus) ==
                  std::min(height_of(given.factors), width_of(given.factors)));
    bool is_right = !call.flag("left");
    const view *product =
        engine->op_qr_product(call, &given, call.flag("transpose") != is_right,
                              matrices.adjoint_if(is_right, matrices.read("input3")));
    matrices.give(matrices.adjoint_if(is_right, product), 2);
}

void hermitian_spectrum(Call &call) {
    Matrices matrices(call, {"A"});
    const std::string &half = call["UPLO"].toStringRef();
    bool upper = half == "U" || half == "u";
    Call::require(upper || half == "L" || half == "l");
    spectrum found = engine->op_eigh(call, matrices.adjoint_if(upper, matrices.read("A")));
    matrices.give(found.values, 1);
    matrices.give(call.flag("compute_v") ? found.left : nullptr, 2);
}

// A driver names one of cuSOLVER's methods, which all have the same results.
void singular_spectrum(Call &call) {
    Matrices matrices(call, {"A"});
    singular_vectors wanted = call.flag("full_matrices") ? SQUARE_VECTORS : ONE_FOR_EACH_VALUE;
    bool has_vectors = call.flag("compute_uv");
    spectrum found = engine->op_svd(call, matrices.read("A"), has_vectors ? wanted : NO_VECTORS);
    matrices.give(found.left, 2);
    matrices.give(found.values, 1);
    matrices.give(matrices.adjoint_if(has_vectors, found.right), 2);
}

// Each of LAPACK's drivers has its own set of results. All but "gels" take any rank.
void least_squares(Call &call) {
    std::string driver = call["driver"].toOptional<std::string>().value_or("gelsy");
    bool by_qr = driver == "gels", gives_values = driver == "gelsd" || driver == "gelss";
    Call::require(by_qr || gives_values || driver == "gelsy");
    const at::Tensor &given = call["self"].toTensor(), &wanted = call["b"].toTensor();
    Matrices own(call, {"self"}), matrices = own;
    bool is_vector = wanted.dim() == 1 || wanted.sizes() == given.sizes().slice(0, given.dim() - 1);
    at::Tensor sides = is_vector ? wanted.unsqueeze(-1) : wanted;
    Call::require(sides.dim() >= 2 && wanted.dim() <= given.dim() &&
                  wanted.dim() + 1 >= given.dim() &&
                  at::are_expandable(own.batch, Matrices::batch_sizes(sides)));
    matrices.batch = at::infer_size_dimvector(own.batch, Matrices::batch_sizes(sides));
    int64_t rows = given.size(-2), columns = given.size(-1);
    double epsilon = c10::toRealValueType(own.type) == c10::kDouble ? 0x1p-52 : 0x1p-23;
    double cutoff = call.real("rcond", epsilon * static_cast<double>(std::max(rows, columns)));

    const view *left = matrices.read(given), *right = matrices.read(sides);
    const view *ranks = nullptr, *values = nullptr, *is_deficient = nullptr;
    const view *solutions =
        by_qr ? engine->op_solve_by_qr(call, left, right, &is_deficient)
              : engine->op_solve_by_svd(call, left, right, cutoff < 0 ? epsilon / 2 : cutoff,
                                        &ranks, &values);
    Call::require(!by_qr || !matrices.has_any(is_deficient));
    matrices.give(solutions, is_vector ? 1 : 2);
    if (rows > columns && driver != "gelsy" &&
        (by_qr || !matrices.has_any(engine->op_pointwise(
                      call, FUNCTION_ne, std::array{ranks, call.number(columns)}.data()))))
        matrices.give(engine->op_squared_residuals(call, left, solutions, right), 1);
    else
        matrices.give_nothing(c10::toRealValueType(own.type));
    // The last two results have the matrices' own batch.
    if (!by_qr && own.batch != matrices.batch)
        engine->op_solve_by_svd(call, own.read(given), own.read(given.slice(-1, 0, 0)),
                                cutoff < 0 ? epsilon / 2 : cutoff, &ranks, &values);
    by_qr ? own.give_nothing(c10::kLong) : own.give(ranks, 0);
    gives_values ? own.give(values, 1) : own.give_nothing(c10::toRealValueType(own.type));
}

void matrix_exponential(Call &call) {
    Matrices matrices(call, {"self"});
    matrices.give(engine->op_matrix_exp(call, matrices.read("self")), 2, Call::CONTIGUOUS);
}

// PyTorch's kernels for these only call the operators above. Their gradients rely on which matrix
// they factor, and that has changed between releases.
void compose_as_the_cpu_does(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    OnDevice guard(torch::jit::last(*stack, op.schema().arguments().size()));
    // They would make their own stand-in, on the CPU, for a destination with other strides.
    size_t count = op.schema().returns().size();
    torch::jit::Stack destinations = torch::jit::pop(*stack, count), results;
    for (const c10::IValue &destination : destinations) // a boxed call needs them held elsewhere
        stack->push_back(results.emplace_back(destination.toTensor().new_empty({0})));
    op.callBoxedForDispatchKey(c10::DispatchKey::CPU, *stack);
    torch::jit::drop(*stack, count);
    for (size_t i = 0; i < count; i++) {
        const at::Tensor &result = results[i].toTensor(), &destination = destinations[i].toTensor();
        if (at::native::resize_output(destination, result.sizes()))
            destination.as_strided_(result.sizes(), result.strides());
        stack->emplace_back(destination.copy_(result));
    }
}

} // namespace

void install_linalg(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"linalg_solve_triangular linalg_solve_triangular.out", solve_triangular},
        {"triangular_solve.X", solve_triangular_with_copy},
        {"linalg_cholesky_ex linalg_cholesky_ex.L", cholesky_factor},
        {"_cholesky_solve_helper", solve_by_cholesky},
        {"cholesky_inverse cholesky_inverse.out", invert_by_cholesky},
        {"linalg_lu_factor_ex linalg_lu_factor_ex.out", lu_factors},
        {"linalg_lu_solve linalg_lu_solve.out", solve_by_lu},
        {"lu_unpack lu_unpack.out", unpack_lu},
        {"geqrf geqrf.a", reflections},
        {"linalg_qr linalg_qr.out", qr_factors},
        {"linalg_householder_product linalg_householder_product.out", product_of_reflections},
        {"ormqr ormqr.out", product_with_reflections},
        {"_linalg_eigh _linalg_eigh.eigenvalues", hermitian_spectrum},
        {"_linalg_svd _linalg_svd.U", singular_spectrum, "driver"},
        {"linalg_lstsq.out", least_squares},
        {"linalg_matrix_exp", matrix_exponential},
    });
    // clang-format on
    if (auto older = find_operator("cholesky");
        older && older->hasKernelForDispatchKey(c10::DispatchKey::CPU))
        install_rows(library, {{"cholesky cholesky.out", cholesky_factor}});
    for (const char *name : {"_linalg_solve_ex.result", "_linalg_det.result",
                             "_linalg_slogdet.sign", "linalg_inv_ex.inverse", "linalg_lu.out"})
        library.impl(name, torch::CppFunction::makeFromBoxedFunction<&compose_as_the_cpu_does>());
}

} // namespace anygpu
