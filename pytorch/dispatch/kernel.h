// Serves ATen operators from tables of handlers.
#pragma once

#include "pytorch/dispatch/call.h"
#include "pytorch/install.h"

namespace anygpu {

using Handler = std::function<void(Call &)>;

struct Row {
    const char *overloads; // with spaces between
    Handler handler;
    const char *ignored = ""; // the arguments that the handler may leave unread
};

// A handler may choose another layout than its table's.
void install_rows(torch::Library &library, std::initializer_list<Row> rows,
                  Call::Layout layout = Call::ENGINES);

// The handler, with this layout for its results.
inline Handler laid_out(Call::Layout layout, Handler handler) {
    return [layout, handler = std::move(handler)](Call &call) {
        call.lay_out(layout);
        handler(call);
    };
}

// Gives operators that have rows a second handler, for calls with a complex argument. A name stands
// for all of its overloads, those in place too.
void add_complex_rows(std::initializer_list<Row> rows);

// One overload's handler, with what it needs of the schema.
class Kernel {
  public:
    Kernel(c10::OperatorHandle served, Handler serving, const char *ignored = "");

    // The kernel of an overload that a row has named.
    static const Kernel &named(const std::string &overload);
    static const Kernel &named(const c10::FunctionSchema &schema);

    // Runs the operator on the device of its arguments, or else as a fallback.
    void run(torch::jit::Stack *stack) const;
    // Replaces the arguments with the results, or leaves them and returns false. It never flushes.
    bool try_on_device(torch::jit::Stack &stack, Call::Refusal *refusal = nullptr) const;

    const c10::OperatorHandle op;
    Handler complex_handler;
    Call::Layout result_layout = Call::ENGINES;

  private:
    Handler handler;
    std::string name;
    std::vector<int> destinations; // for each result: the argument that it is written to, or -1
    uint64_t needed = 0;           // a bit for each argument that the handler must read
};

// A boxed kernel for an operator outside ATen, which may be defined only later.
template <void (*handler)(Call &)>
void serve(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    static const auto *const kernel = new Kernel(op, handler);
    kernel->run(stack);
}

} // namespace anygpu
