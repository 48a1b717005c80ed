// One call of an ATen operator, on its way to the engine.
//
// A handler reads the arguments, calls src/ops, and gives the results. The same handler serves the
// functional, in-place and out= forms: the schema says where results go, and a copy to there fuses
// away. Whatever the handler or the engine refuses goes to the fallback, which either raises
// PyTorch's own error or computes the result. So a handler must refuse what PyTorch refuses.
//
// PyTorch renames and adds arguments between releases. So it is an error both to ask for a name
// that the schema lacks, and to leave unread an argument that could matter.
#pragma once

#include "pytorch/engine.h"

#include <ATen/core/function_schema.h>

#include <list>

namespace anygpu {

[[noreturn]] void report_unknown_schema(const c10::FunctionSchema &schema, const char *fault,
                                        std::string_view argument);

// Throws if there is no such argument, unless the name ends in a question mark: then it gives -1.
inline int position_of(const c10::FunctionSchema &schema, std::string_view name) {
    bool is_optional = name.ends_with('?');
    name.remove_suffix(is_optional);
    const std::vector<c10::Argument> &arguments = schema.arguments();
    for (size_t i = 0; i < arguments.size(); i++)
        if (arguments[i].name() == name)
            return static_cast<int>(i);
    if (!is_optional)
        report_unknown_schema(schema, "lacks the argument", name);
    return -1;
}

class Call {
  public:
    struct Refusal {
        const char *reason = nullptr; // told only where the CPU has no kernel to give its own
    };
    using Results = c10::SmallVector<c10::IValue, 3>;

    // `needed` has a bit for each argument that the handler must read.
    Call(const c10::FunctionSchema &schema, c10::ArrayRef<c10::IValue> arguments,
         c10::ArrayRef<int> destinations, uint64_t needed, const char *name);

    operator frame *() { return state; }
    ag_status status() const { return state.status(); }

    static void require(bool condition, const char *reason = nullptr) {
        if (!condition)
            throw Refusal{reason};
    }

    // Refuses what the engine found invalid or cannot do, and throws for any other failure.
    static void check_status(ag_status status);

    // "name?" is one that only some of the handler's overloads have. It is None for the others.
    const c10::IValue &operator[](std::string_view name) const {
        int position = position_of(schema, name);
        has_missed |= position < 0;
        return position < 0 ? none : (*this)[position];
    }
    const c10::IValue &operator[](int position) const {
        unread &= ~(uint64_t{1} << position);
        return arguments[position];
    }
    // Marks every argument as read. Use it where no other argument can matter, or another handler
    // reads them.
    void ignore_the_rest() { unread = 0; }
    bool flag(std::string_view name) const {
        const c10::IValue &value = (*this)[name];
        return value.isBool() && value.toBool();
    }
    // Throws if the value does not fit.
    int integer(const char *name) const {
        return c10::checked_convert<int>((*this)[name].toInt(), name);
    }

    double real(const char *name, double otherwise = 0) const {
        const c10::IValue &value = (*this)[name];
        return value.isNone() ? otherwise : value.toScalar().toDouble();
    }
    ag_reduction reduction() const;

    // A tensor on the device, or nullptr for None.
    const view *tensor(const c10::IValue &value);
    const view *tensor(const char *name) { return tensor((*this)[name]); }
    // A tensor of indices on the device, which must be int64 or int32.
    const view *index(const char *name);
    // Like `tensor`, but also takes a Scalar, or a tensor on the CPU with no dimensions.
    const view *operand(const c10::IValue &value);
    const view *number(const c10::Scalar &value);
    // PyTorch refuses to store a number that overflows the tensor's dtype.
    static const view *fitting(const view *number, const view *tensor);
    // The argument "value", to be stored in `target` whatever their dtypes.
    const view *value_for(const view *target);
    // An operand as `part`, which is a float dtype. A real one gets the number 0 as its other part.
    complex_pair parts(const c10::IValue &value, ag_dtype part);
    // Keeps a tensor that the handler made for as long as its views are in use.
    const at::Tensor &hold(at::Tensor tensor) { return held.emplace_back(std::move(tensor)); }
    layout shape(c10::IntArrayRef sizes) const;
    static ag_dtype dtype(c10::ScalarType type);

    // The tensor that an in-place operator writes; else nullptr.
    const view *target();
    // "self" if that is also the destination, and else a copy of it. It is given as the result.
    const view *updated_self();
    // The next result. nullptr is an undefined tensor, or a target that has been written already.
    void give(const view *result) { results.push_back(result); }
    // The next result, of this dtype and in the present layout. A real one has no imaginary part.
    void give(complex_pair result, c10::ScalarType type);
    // The next result, where it is not a tensor on the device.
    void give_value(c10::IValue value);

    // A handler may choose the strides of its new results, which are otherwise the engine's.
    enum Layout {
        ENGINES,
        CONTIGUOUS,
        CHANNELS_LAST,
        COLUMN_MAJOR,
        LIKE_MODEL,
        AS_GIVEN,
        BY_OPERANDS,
        BY_SWAPPED_OPERANDS
    };
    void lay_out(Layout chosen) { result_layout = chosen; }
    void lay_out(c10::DimVector strides) {
        lay_out(AS_GIVEN);
        given_strides = std::move(strides);
    }
    void lay_out_like(const c10::IValue &argument) {
        lay_out(LIKE_MODEL);
        model = &argument.toTensor();
    }
    // Channels last if this tensor or an earlier one has that, and else contiguous.
    void follow_format_of(const at::Tensor &tensor) {
        bool channels_last = tensor.suggest_memory_format() != c10::MemoryFormat::Contiguous;
        lay_out(channels_last || result_layout == CHANNELS_LAST ? CHANNELS_LAST : CONTIGUOUS);
    }

    // Lets a result go to a destination of another dtype, as those of binary operators may.
    void allow_casts() { casts = true; }

    // Delivers the results. If it throws Refusal, it does so before it writes anything.
    Results finish();

    const c10::FunctionSchema &schema;
    const c10::ArrayRef<c10::IValue> arguments;

  private:
    void check_unread() const;
    const at::Tensor *destination(size_t result) const;
    void check_destination(size_t result, c10::IntArrayRef sizes, c10::ScalarType type) const;
    c10::DimVector operands_strides(c10::IntArrayRef sizes, c10::ScalarType type) const;
    c10::DimVector strides_for(c10::IntArrayRef sizes, c10::ScalarType type) const;
    bool keeps_strides(const view *result) const;
    at::Tensor new_tensor(const view *result);

    // A result that is still to be written in PyTorch's own dtype.
    struct Encoding {
        size_t position;
        complex_pair values;
        c10::ScalarType type;
        c10::DimVector sizes, strides;
    };
    bool lies_encoded(const Encoding &result) const;
    at::Tensor encoded(const Encoding &result);

    static inline const c10::IValue none;

    c10::ArrayRef<int> destinations;
    mutable uint64_t unread;
    mutable bool has_missed = false;
    c10::SmallVector<const storage *, 4> inputs;
    c10::SmallVector<const view *, 3> results;
    std::vector<std::pair<size_t, c10::IValue>> values;
    std::vector<Encoding> encodings;
    std::list<at::Tensor> held;
    bool casts = false;
    Layout result_layout = ENGINES;
    const at::Tensor *model = nullptr;
    c10::DimVector given_strides;
    Frame state;
};

inline void require_one_dtype(std::initializer_list<const view *> operands) {
    for (const view *operand : operands)
        Call::require(!operand || operand->dtype == (*operands.begin())->dtype);
}

} // namespace anygpu
