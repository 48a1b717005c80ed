#include "pytorch/dispatch/widening.h"

#include "pytorch/dispatch/mirror.h"

#include <ATen/native/TypeProperties.h>

namespace anygpu {
namespace {

class Widening {
  public:
    Widening(const c10::FunctionSchema &schema, const torch::jit::Stack &given) {
        for (size_t i = 0; i < given.size(); i++)
            arguments.push_back(widened(schema.arguments()[i], given[i]));
    }

    bool changes_anything() const { return !pairs.empty() || (asked && has_narrow_parts(*asked)); }

    void write_back() const {
        for (const auto &[narrow, wide, is_written] : pairs) {
            if (!is_written)
                continue;
            if (narrow.layout() != c10::kStrided)
                narrow.resize_as_sparse_(wide);
            else if (narrow.sizes() != wide.sizes())
                narrow.resize_(wide.sizes());
            narrow.copy_(wide);
        }
    }

    at::Tensor narrowed(const at::Tensor &result) const {
        for (const Pair &pair : pairs)
            if (pair.wide.is_same(result))
                return pair.narrow;
        c10::ScalarType part = c10::toRealValueType(asked.value_or(at::native::result_type(types)));
        if (result.scalar_type() == c10::kFloat && has_narrow_parts(part))
            return result.to(part);
        bool is_halved = result.scalar_type() == c10::kComplexFloat && part == c10::kHalf;
        return is_halved ? result.to(c10::kComplexHalf) : result;
    }

    torch::jit::Stack arguments;

  private:
    struct Pair {
        at::Tensor narrow, wide;
        bool is_written;
    };

    c10::IValue widened(const c10::Argument &argument, const c10::IValue &value) {
        if (argument.name() == "dtype" && value.isInt())
            return with_wide_parts(asked.emplace(value.toScalarType()));
        return with_each_tensor(value, [&](const at::Tensor &tensor) {
            if (!argument.is_out() && (tensor.is_floating_point() || tensor.is_complex()))
                types = at::native::update_result_type_state(tensor, types);
            if (!has_narrow_parts(tensor.scalar_type()))
                return tensor;
            at::Tensor wide = tensor.to(with_wide_parts(tensor.scalar_type()));
            return pairs.emplace_back(Pair{tensor, wide, may_be_written(argument)}).wide;
        });
    }

    std::vector<Pair> pairs;
    at::native::ResultTypeState types{};
    std::optional<c10::ScalarType> asked;
};

} // namespace

void call_widening(const c10::OperatorHandle &op, c10::DispatchKey cpu_key,
                   torch::jit::Stack &stack) {
    const torch::jit::Stack given = stack;
    try {
        op.redispatchBoxed(c10::DispatchKeySet(cpu_key), &stack);
    } catch (const c10::Error &error) {
        // Any other complaint is about the call, but for one kernel's, which has words of its own.
        if (!dynamic_cast<const c10::NotImplementedError *>(&error) &&
            !(op.schema().name() == "aten::sparse_sampled_addmm" &&
              error.msg().find("to be a floating-point") != std::string::npos))
            throw;
        // CUDA has no 16-bit factorizations either.
        Widening widening(op.schema(), given);
        if (!widening.changes_anything() || op.schema().name().find("linalg_") != std::string::npos)
            throw;
        std::exception_ptr original = std::current_exception();
        try {
            op.redispatchBoxed(c10::DispatchKeySet(cpu_key), &widening.arguments);
        } catch (const c10::NotImplementedError &) {
            std::rethrow_exception(original); // it names the program's own dtype
        }
        widening.write_back();
        stack.clear();
        for (const c10::IValue &result : widening.arguments)
            stack.push_back(with_each_tensor(
                result, [&](const at::Tensor &wide) { return widening.narrowed(wide); }));
    }
}

} // namespace anygpu
