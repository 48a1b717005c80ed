// torch.distributed for this device. Each collective is the CPU's, on copies in host memory. The
// download waits for the device, and for earlier collectives that write to the same memory; the
// exchange and the upload do not hold up the caller.
#include "pytorch/install.h"

#ifdef ANYGPU_WITHOUT_DISTRIBUTED
void anygpu::install_collectives() {}
#else
#include "pytorch/device/exchange.h"
#include "pytorch/dispatch/mirror.h"
#include "pytorch/warnings.h"

namespace anygpu {
namespace {

// What a collective does to its first argument. It only reads the others. A message may be shorter
// than its buffer, so only those that gloo unpacks from a buffer of its own are sure to fill it.
enum class Use { SENDS, RECEIVES, READS, UPDATES, FILLS };

std::optional<Lane> lane_of(Use use, const c10::FunctionSchema &schema,
                            c10::ArrayRef<c10::IValue> arguments) {
    if (use == Use::SENDS)
        return std::nullopt;
    size_t position = schema.argumentIndexWithName("process_group").value_or(0);
    Lane lane{c10::weak_intrusive_ptr(arguments[position].toObjectRef().getSlot(0).toCapsule())};
    for (const char *name : {"src", "tag"})
        if (std::optional<int> index = schema.argumentIndexWithName(name))
            lane.source_and_tag.push_back(arguments[*index].toInt());
    return lane;
}

template <Use use> void through_host(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    // NCCL takes the tensors of these in any shape, and gloo does not.
    bool flat = op.schema().name() == "c10d::_allgather_base_" ||
                op.schema().name() == "c10d::_reduce_scatter_base_";
    size_t count = op.schema().arguments().size(), first = stack->size() - count;
    auto exchange =
        c10::make_intrusive<Exchange>(lane_of(use, op.schema(), torch::jit::last(*stack, count)));
    c10::IValue written = (*stack)[first];
    for (size_t i = first; i < stack->size(); i++)
        (*stack)[i] = with_each_tensor((*stack)[i], [&](const at::Tensor &tensor) {
            bool is_input = i > first || use == Use::SENDS || use == Use::READS;
            at::Tensor host = is_input               ? Exchange::input(tensor)
                              : use == Use::RECEIVES ? exchange->receiver(tensor)
                                                     : exchange->output(tensor, use == Use::FILLS);
            return flat ? host.view(-1) : host;
        });
    exchange->start([&] {
        op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
        return stack->back().toCustomClass<c10d::Work>();
    });
    (*stack)[first] = op.schema().returns().size() > 1 ? written : (*stack)[first];
    stack->back() = c10::intrusive_ptr<c10d::Work>(exchange);
}

template <Use use>
void install_each(torch::Library &library, std::initializer_list<const char *> names) {
    for (const char *name : names)
        library.impl(name, torch::CppFunction::makeFromBoxedFunction<&through_host<use>>());
}

} // namespace

void install_collectives() {
    Unheard unheard; // that PyTorch's own kernels are replaced
    torch::Library &library = library_for(c10::DispatchKey::PrivateUse1, "c10d");
    install_each<Use::SENDS>(library, {"send"});
    install_each<Use::RECEIVES>(library, {"recv_", "recv_any_source_"});
    install_each<Use::READS>(library, {"barrier"});
    install_each<Use::UPDATES>(library, {"allreduce_", "allreduce_coalesced_", "alltoall_",
                                         "alltoall_base_", "broadcast_", "gather_",
                                         "gather_into_tensor_", "reduce_", "scatter_"});
    install_each<Use::FILLS>(library,
                             {"allgather_", "_allgather_base_", "allgather_coalesced_",
                              "allgather_into_tensor_coalesced_", "reduce_scatter_",
                              "_reduce_scatter_base_", "reduce_scatter_tensor_coalesced_"});
}

} // namespace anygpu
#endif
