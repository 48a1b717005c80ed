#include "pytorch/device/generator.h"

#include "pytorch/device/recordings.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>

#include <random>

namespace anygpu {
namespace {

class Counter final : public c10::GeneratorImpl {
  public:
    explicit Counter(c10::DeviceIndex index)
        : GeneratorImpl({device_type, index}, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

    void set_current_seed(uint64_t seed) override { *state = {seed, 0}; }
    uint64_t current_seed() const override { return state->seed; }
    void set_offset(uint64_t offset) override { state->drawn = offset; }
    uint64_t get_offset() const override { return state->drawn; }

    uint64_t seed() override {
        set_current_seed(c10::detail::getNonDeterministicRandom(true));
        return state->seed;
    }

    c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
        at::TensorBase bytes = at::detail::empty_cpu({sizeof(State)}, c10::kByte);
        memcpy(bytes.mutable_data_ptr(), state.get(), sizeof(State));
        return bytes.getIntrusivePtr();
    }

    void set_state(const c10::TensorImpl &bytes) override {
        at::detail::check_rng_state(bytes);
        TORCH_CHECK(bytes.numel() == sizeof(State), "RNG state is wrong size");
        memcpy(state.get(), bytes.data(), sizeof(State));
    }

    // The two graphsafe functions make generators that draw from one shared sequence.
    c10::intrusive_ptr<GeneratorImpl> graphsafe_get_state() const override {
        auto twin = c10::make_intrusive<Counter>(device_.index());
        twin->state = state;
        return twin;
    }

    void graphsafe_set_state(const c10::intrusive_ptr<GeneratorImpl> &other) override {
        TORCH_CHECK(other->device().type() == device_type,
                    "anygpu: that generator is another device's");
        state = static_cast<const Counter &>(*other).state;
    }

    static void reserve(void *counter, int64_t count, uint64_t *seed, uint64_t *first) {
        auto *self = static_cast<Counter *>(counter);
        std::lock_guard guard(self->mutex_);
        *seed = self->state->seed;
        *first = self->state->drawn;
        self->state->drawn += count;
    }

  private:
    Counter *clone_impl() const override {
        auto *copy = new Counter(device_.index());
        *copy->state = *state;
        return copy;
    }

    // Users keep these 16 bytes in checkpoints. They are laid out as CUDA's are.
    struct State {
        uint64_t seed = c10::default_rng_seed_val, drawn = 0;
    };
    std::shared_ptr<State> state = std::make_shared<State>();
};

} // namespace

at::Generator new_generator(c10::DeviceIndex index) { return at::make_generator<Counter>(index); }

// There is a default generator for every device that there could be, so that seeding opens no
// device.
const at::Generator &default_generator(c10::DeviceIndex index) {
    static const auto *const shared = [] {
        auto *created = new std::vector<at::Generator>;
        for (c10::DeviceIndex each = 0; each < MAX_CHOSEN_DEVICES; each++)
            created->emplace_back(new_generator(each)).seed();
        return created;
    }();
    return shared->at(index);
}

generator engine_generator(const c10::IValue &given) {
    at::Generator chosen = given.isNone() ? default_generator(current_index) : given.toGenerator();
    TORCH_CHECK(chosen.device().type() == device_type, "Expected a '", device_type,
                "' device type for generator but found '", chosen.device().type(), "'");
    keep_for_replays(chosen);
    return {open_stream(), Counter::reserve, chosen.unsafeGetGeneratorImpl()};
}

at::Generator cpu_generator(const c10::IValue &given) {
    generator source = engine_generator(given);
    uint64_t seed = 0, first = 0;
    source.reserve(source.state, 1, &seed, &first);
    // The CPU's generator keeps only 32 bits of its seed, so all 128 are mixed into those.
    std::seed_seq mixer{seed, seed >> 32, first, first >> 32};
    uint32_t mixed = 0;
    mixer.generate(&mixed, &mixed + 1);
    return at::detail::createCPUGenerator(mixed);
}

} // namespace anygpu
