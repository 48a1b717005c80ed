// torch.distributed for this device. Each collective is the CPU's, on copies in host memory. The
// download waits for the device; the exchange and the upload do not hold up the caller.
#include "install.h"

#ifdef ANYGPU_WITHOUT_DISTRIBUTED
void anygpu::install_collectives() {}
#else
#include "mirror.h"
#include "transfer.h"
#include "warnings.h"

#include <ATen/ops/empty.h>
#include <torch/csrc/distributed/c10d/Work.hpp>

namespace anygpu {
namespace {

// What a collective does to its first argument. It only reads the others.
enum class Use { READS, UPDATES, FILLS };

struct Results {
    void upload() {
        std::lock_guard guard(lock);
        for (size_t i = 0; i < on_host.size(); i++)
            copy_tensor(on_device[i], on_host[i].view(on_device[i].sizes()));
        on_host.clear();
    }

    std::mutex lock;
    std::vector<at::Tensor> on_device, on_host;
};

class Exchange final : public c10d::Work {
  public:
    Exchange(c10::intrusive_ptr<c10d::Work> of_host, const std::shared_ptr<Results> &awaited)
        : inner(std::move(of_host)), results(awaited) {
        auto upload = [awaited](c10::ivalue::Future &done) {
            done.waitAndThrow();
            awaited->upload();
            return c10::IValue(awaited->on_device);
        };
        try {
            future = inner->getFuture()->then(upload, c10::ListType::ofTensors());
        } catch (const c10::Error &) {
            future = nullptr; // as for a receive, which only a wait completes
        }
    }

    bool wait(std::chrono::milliseconds timeout) override {
        bool ended = inner->wait(timeout);
        if (ended)
            results->upload();
        return ended;
    }

    bool isCompleted() override { return future ? future->completed() : inner->isCompleted(); }
    int sourceRank() const override { return inner->sourceRank(); }
    std::vector<at::Tensor> result() override { return results->on_device; }

    c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
        TORCH_CHECK(future, "anygpu: gloo has no future for this operation; call wait()");
        return future;
    }

  private:
    c10::intrusive_ptr<c10d::Work> inner;
    std::shared_ptr<Results> results;
    c10::intrusive_ptr<c10::ivalue::Future> future;
};

template <Use use> void through_host(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    // NCCL takes the tensors of these in any shape, and gloo does not.
    bool flat = op.schema().name() == "c10d::_allgather_base_" ||
                op.schema().name() == "c10d::_reduce_scatter_base_";
    auto results = std::make_shared<Results>();
    size_t first = stack->size() - op.schema().arguments().size();
    c10::IValue written = (*stack)[first];
    for (size_t i = first; i < stack->size(); i++)
        (*stack)[i] = with_each_tensor((*stack)[i], [&](const at::Tensor &tensor) {
            at::Tensor host = at::empty(tensor.sizes(), tensor.options().device(c10::kCPU));
            if (i > first || use != Use::FILLS)
                copy_tensor(host, tensor);
            if (i == first && use != Use::READS) {
                results->on_device.push_back(tensor);
                results->on_host.push_back(host);
            }
            return flat ? host.view(-1) : host;
        });
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
    (*stack)[first] = op.schema().returns().size() > 1 ? written : (*stack)[first];
    stack->back() = c10::intrusive_ptr<c10d::Work>(
        c10::make_intrusive<Exchange>(stack->back().toCustomClass<c10d::Work>(), results));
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
    install_each<Use::READS>(library, {"barrier", "send"});
    install_each<Use::UPDATES>(library,
                               {"allreduce_", "allreduce_coalesced_", "broadcast_", "reduce_"});
    install_each<Use::FILLS>(library, {"allgather_", "_allgather_base_", "allgather_coalesced_",
                                       "allgather_into_tensor_coalesced_", "alltoall_",
                                       "alltoall_base_", "gather_", "recv_", "recv_any_source_",
                                       "reduce_scatter_", "_reduce_scatter_base_",
                                       "reduce_scatter_tensor_coalesced_", "scatter_"});
}

} // namespace anygpu
#endif
