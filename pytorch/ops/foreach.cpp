// The optimizers' operators over lists of tensors: each runs a single tensor's handler in a loop.
// PyTorch's own loop, which serves the rest, goes through the dispatcher twice for each tensor.
//
// They never flush. An optimizer applies one operator to every tensor before the next, so a
// parameter's whole update is one kernel only if the step is planned together, once its temporaries
// are gone. The next ordinary operator or wait starts the work, and so does a full queue.
#include "pytorch/dispatch/kernel.h"

namespace anygpu {
namespace {

// The position of each of the foreach operator's arguments among those of the operator on one
// tensor. Empty if one has no known place.
std::vector<size_t> places_among(const c10::FunctionSchema &single,
                                 const c10::FunctionSchema &listed) {
    constexpr std::string_view operands[] = {"other", "scalar", "scalars", "tensors1", "weights"};
    std::vector<size_t> places;
    for (const c10::Argument &argument : listed.arguments()) {
        if (std::optional<int> named = single.argumentIndexWithName(argument.name()))
            places.push_back(*named);
        else if (std::count(std::begin(operands), std::end(operands), argument.name()) > 0)
            places.push_back(places.size());
        else
            return {};
    }
    return places;
}

class Foreach final : public c10::OperatorKernel {
  public:
    Foreach(const Kernel &each, std::vector<size_t> found)
        : kernel(each), places(std::move(found)) {
        for (const c10::Argument &argument : kernel.op.schema().arguments())
            defaults.push_back(argument.default_value().value_or(c10::IValue()));
    }

    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet, torch::jit::Stack *stack) {
        c10::ArrayRef<c10::IValue> arguments = torch::jit::last(*stack, places.size());
        size_t count = arguments[0].toListRef().size();
        for (const c10::IValue &argument : arguments)
            TORCH_CHECK(!argument.isList() || argument.toListRef().size() == count,
                        "Tensor lists must have the same number of tensors, got ", count, " and ",
                        argument.toListRef().size());

        bool in_place = op.schema().returns().empty();
        c10::List<at::Tensor> results;
        torch::jit::Stack single;
        for (size_t item = 0; item < count; item++) {
            single = defaults;
            for (size_t i = 0; i < places.size(); i++)
                single[places[i]] =
                    arguments[i].isList() ? arguments[i].toListRef()[item] : arguments[i];
            OnDevice guard(single);
            if (!is_plain(single) || !kernel.try_on_device(single))
                kernel.op.callBoxed(single);
            else if (in_place)
                single[0].toTensor().unsafeGetTensorImpl()->bump_version();
            if (!in_place)
                results.push_back(std::move(single[0]).toTensor());
        }
        torch::jit::drop(*stack, places.size());
        if (!in_place)
            stack->emplace_back(std::move(results));
    }

  private:
    // Whether the dispatcher would have come straight to our kernel.
    static bool is_plain(const torch::jit::Stack &arguments) {
        return std::all_of(arguments.begin(), arguments.end(), [](const c10::IValue &argument) {
            return !argument.isTensor() ||
                   (argument.toTensor().device().type() == device_type &&
                    !argument.toTensor().is_neg() && !argument.toTensor()._is_zerotensor());
        });
    }

    const Kernel &kernel;
    std::vector<size_t> places; // of each argument among the single operator's
    torch::jit::Stack defaults;
};

} // namespace

void install_foreach(torch::Library &library) {
    auto add = [&](const std::string &name, const std::string &overload,
                   const std::string &single) {
        std::string listed = "_foreach_" + name + overload;
        const Kernel &kernel = Kernel::named(single);
        std::vector<size_t> places =
            places_among(kernel.op.schema(), find_operator(listed)->schema());
        if (!places.empty()) // else PyTorch's own loop serves it
            library.impl(listed.c_str(), torch::CppFunction::makeFromBoxedFunctor(
                                             std::make_unique<Foreach>(kernel, std::move(places))));
    };
    auto add_for_scalars = [&](const std::string &name, const std::string &single) {
        add(name, ".Scalar", single);
        add(name, ".ScalarList", single);
    };
    for (std::string form : {"", "_"}) {
        for (const std::string &name : {"add" + form, "sub" + form, "mul" + form, "div" + form}) {
            add(name, ".List", name + ".Tensor");
            add_for_scalars(name, name + ".Scalar");
        }
        for (const std::string &name : {"add" + form, "mul" + form, "div" + form})
            add(name, ".Tensor", name + ".Tensor");
        for (const std::string &name : {"addcmul" + form, "addcdiv" + form})
            add_for_scalars(name, name);
        for (const char *name : {"abs", "neg", "sign", "reciprocal", "sqrt", "rsqrt", "exp", "log"})
            add(name + form, "", name + form);
        for (auto [name, bound] : {std::pair{"maximum", "clamp_min"},
                                   {"clamp_min", "clamp_min"},
                                   {"minimum", "clamp_max"},
                                   {"clamp_max", "clamp_max"}}) {
            add(name + form, ".List", bound + form + ".Tensor");
            add_for_scalars(name + form, bound + form);
        }
        add("lerp" + form, ".List", "lerp" + form + ".Tensor");
        add_for_scalars("lerp" + form, "lerp" + form + ".Scalar");
    }
    add_for_scalars("pow", "pow.Tensor_Scalar");
    add_for_scalars("pow_", "pow_.Scalar");
    add("zero_", "", "zero_");
    add("norm", ".Scalar", "linalg_vector_norm");
}

} // namespace anygpu
