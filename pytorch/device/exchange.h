// A collective that gloo runs on copies in host memory. It is complete once its results have
// landed on the device, and they land in the order that NCCL's would.
#pragma once

#include "pytorch/engine.h"

#include <torch/csrc/distributed/c10d/Work.hpp>

namespace anygpu {

// Exchanges of one lane land in order: a group's collectives, or its receives from one peer with
// one tag. A receive may be answered much later, so it holds up no other lane.
struct Lane {
    bool operator==(const Lane &other) const {
        return group._unsafe_get_target() == other.group._unsafe_get_target() &&
               source_and_tag == other.source_and_tag;
    }

    c10::weak_intrusive_ptr<torch::CustomClassHolder> group;
    std::vector<int64_t> source_and_tag;
};

class Exchange final : public c10d::Work {
  public:
    // A send has no lane, since it has nothing to land.
    explicit Exchange(std::optional<Lane> its_lane) : lane(std::move(its_lane)) {}

    // input and output give the copy of a tensor that gloo works on. They first wait for the
    // exchanges that will write to the tensor, and for no others.
    static at::Tensor input(const at::Tensor &tensor);
    at::Tensor output(const at::Tensor &tensor, bool is_overwritten);
    at::Tensor receiver(const at::Tensor &tensor);

    // `launch` hands the copies to gloo.
    void start(c10::function_ref<c10::intrusive_ptr<c10d::Work>()> launch);

    bool wait(std::chrono::milliseconds timeout) override;
    int sourceRank() const override { return inner->sourceRank(); }
    std::vector<at::Tensor> result() override { return on_device; }
    c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

  private:
    bool writes_to(const at::Tensor &tensor) const;
    static void await_writers(const at::Tensor &tensor);
    void drive(std::chrono::milliseconds timeout);
    void await_landing();
    void upload();
    void land(std::exception_ptr error);

    const std::optional<Lane> lane;
    std::vector<at::Tensor> on_device, on_host;
    c10::intrusive_ptr<c10d::Work> inner;
    // Null where gloo has none, as for a receive, which only a wait completes.
    c10::intrusive_ptr<c10::ivalue::Future> future;
    std::atomic<bool> is_driven = false;
    // This exchange was the `number`th to start. The first `earlier` exchanges had reached gloo
    // before its launch.
    uint64_t number = 0, earlier = 0;
};

} // namespace anygpu
