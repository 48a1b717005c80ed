#include "pytorch/device/recordings.h"

#include "pytorch/device/memory.h"

#include <c10/core/GradMode.h>
#include <c10/util/flat_hash_map.h>

namespace anygpu {

class Recording {
  public:
    struct Output {
        c10::DimVector sizes, strides;
        int64_t offset; // from its base's, if it has one
        c10::ScalarType type;
        // Among the inputs and then the outputs, an earlier one with its memory; or -1.
        int base;
        bool is_its_base;
    };

    explicit Recording(c10::DeviceIndex device) : index(device) {}
    Recording(const Recording &) = delete;
    Recording &operator=(const Recording &) = delete;
    ~Recording() { engine->recording_free(own); }

    c10::DeviceIndex index;
    recording *own = nullptr;
    std::vector<at::Generator> generators;
    std::vector<at::Tensor> pinned;
    std::vector<int64_t> origins; // of the inputs
    std::vector<Output> outputs;
};

namespace {

Recording *under_way[MAX_CHOSEN_DEVICES]; // each is the capturing thread's alone

using TensorPointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

at::Tensor tensor_at(c10::TensorImpl *tensor) {
    return at::Tensor(TensorPointer::reclaim_copy(tensor));
}

// A second reference to a tensor would take Python's lock, to keep its object alive.
struct Borrowed : at::Tensor {
    explicit Borrowed(c10::TensorImpl *tensor) : Tensor(TensorPointer::reclaim(tensor)) {}
    Borrowed(const Borrowed &) = delete;
    Borrowed &operator=(const Borrowed &) = delete;
    ~Borrowed() { unsafeReleaseTensorImpl(); }
};

template <typename Visit> void for_each_view(Tensors tensors, Visit visit) {
    for (c10::TensorImpl *tensor : tensors) {
        Frame frame("replay");
        visit(tensor, view_of(frame, Borrowed(tensor), AG_UINT8));
    }
}

// Where in its storage a tensor starts, in bytes, but for what its alignment depends on.
int64_t origin_of(const c10::TensorImpl *tensor, const view *values) {
    return values->layout.offset * static_cast<int64_t>(tensor->itemsize()) / SLOT_ALIGNMENT *
           SLOT_ALIGNMENT;
}

std::vector<storage *> storages_of(Tensors tensors, std::vector<int64_t> &origins) {
    std::vector<storage *> storages;
    storages.reserve(tensors.size());
    origins.reserve(tensors.size());
    for_each_view(tensors, [&](c10::TensorImpl *tensor, const view *values) {
        storages.push_back(values->storage);
        origins.push_back(origin_of(tensor, values));
    });
    return storages;
}

ports ports_of(std::vector<storage *> &inputs, std::vector<storage *> &outputs) {
    return {inputs.data(), outputs.data(), static_cast<int>(inputs.size()),
            static_cast<int>(outputs.size())};
}

std::vector<Recording::Output> describe_outputs(Tensors inputs, Tensors outputs) {
    std::vector<c10::TensorImpl *> earlier = inputs.vec();
    std::vector<Recording::Output> described;
    for (c10::TensorImpl *output : outputs) {
        auto base = std::ranges::find(earlier, output);
        if (base == earlier.end())
            base = std::ranges::find_if(earlier, [&](auto *other) {
                return other->storage().is_alias_of(output->storage());
            });
        bool is_view = base != earlier.end();
        auto is_plain = [](auto *tensor) { return !tensor->is_conj() && !tensor->is_neg(); };
        TORCH_CHECK(is_plain(output) &&
                        (!is_view || (is_plain(*base) && (*base)->dtype() == output->dtype())),
                    "anygpu: a result that reinterprets its memory cannot be recorded");
        described.push_back({c10::DimVector(output->sizes()), c10::DimVector(output->strides()),
                             output->storage_offset() - (is_view ? (*base)->storage_offset() : 0),
                             output->dtype().toScalarType(),
                             is_view ? static_cast<int>(base - earlier.begin()) : -1,
                             is_view && *base == output});
        earlier.push_back(output);
    }
    return described;
}

struct Binding {
    Recording *recording = nullptr;
    std::vector<storage *> inputs; // each has a reference, which the replay takes over
    std::vector<int64_t> shifts;
    std::vector<at::Tensor> tensors; // of the inputs, only those that an output is a view of
};

thread_local Binding bound;

} // namespace

bool is_capturing() {
    ag_device *device = device_if_open(current_index);
    return device && engine->is_capturing(engine->device_stream(device));
}

void begin_capture() {
    auto recording = std::make_unique<Recording>(current_index);
    check(engine->capture_begin(open_stream()));
    under_way[current_index] = recording.release();
}

Recording *end_capture(Tensors inputs, Tensors outputs) {
    TORCH_CHECK(is_capturing(), "anygpu: this thread has begun no capture");
    std::unique_ptr<Recording> recording(std::exchange(under_way[current_index], nullptr));
    std::vector<storage *> given, made;
    try {
        std::vector<int64_t> unused;
        given = storages_of(inputs, recording->origins), made = storages_of(outputs, unused);
        recording->outputs = describe_outputs(inputs, outputs);
    } catch (const std::exception &) {
        engine->capture_end(open_stream(), nullptr, &recording->own);
        throw;
    }
    ports named = ports_of(given, made);
    check(engine->capture_end(open_stream(), &named, &recording->own));
    return recording.release();
}

void free_recording(Recording *recording) { delete recording; }

void keep_for_replays(const at::Generator &generator) {
    if (is_capturing() && std::ranges::count(under_way[current_index]->generators, generator) == 0)
        under_way[current_index]->generators.push_back(generator);
}

void upload_at_replays(const at::Tensor &pinned) {
    under_way[current_index]->pinned.push_back(pinned.detach());
    engine->capture_upload_from(open_stream(), pinned.const_data_ptr());
}

void write_signature(Tensors inputs, std::vector<int64_t> &words) {
    struct First {
        size_t number;
        int64_t origin;
    };
    auto is_plain = [](c10::TensorImpl *tensor) { return is_plain_on_device(Borrowed(tensor)); };
    if (!std::ranges::all_of(inputs, is_plain))
        return;
    words.push_back(static_cast<int64_t>(inputs.size()));
    ska::flat_hash_map<const storage *, First> firsts(2 * inputs.size());
    for_each_view(inputs, [&](c10::TensorImpl *tensor, const view *values) {
        const First &first =
            firsts.emplace(values->storage, First{firsts.size(), origin_of(tensor, values)})
                .first->second;
        int64_t kind =
            int64_t{static_cast<int>(tensor->dtype().toScalarType())} << 1 | tensor->is_conj();
        words.push_back(static_cast<int64_t>(first.number) << 32 | kind << 8 | tensor->dim());
        words.push_back(values->layout.offset * static_cast<int64_t>(tensor->itemsize()) -
                        first.origin);
        words.insert(words.end(), tensor->sizes().begin(), tensor->sizes().end());
        words.insert(words.end(), tensor->strides().begin(), tensor->strides().end());
    });
}

void bind_replay(Recording *recording, Tensors inputs) {
    OnDevice guard(recording->index);
    Binding binding{recording, {}, {}, std::vector<at::Tensor>(inputs.size())};
    binding.inputs = storages_of(inputs, binding.shifts);
    for (size_t i = 0; i < inputs.size(); i++)
        binding.shifts[i] -= recording->origins.at(i);
    for (const Recording::Output &output : recording->outputs)
        if (output.base >= 0 && static_cast<size_t>(output.base) < inputs.size())
            binding.tensors[output.base] = tensor_at(inputs[output.base]);
    std::ranges::for_each(binding.inputs, engine->storage_share);
    std::ranges::for_each(bound.inputs, engine->storage_release); // of one that was interrupted
    bound = std::move(binding);
}

std::vector<at::Tensor> run_replay() {
    Binding binding = std::exchange(bound, {});
    TORCH_CHECK(binding.recording, "anygpu: no replay has been bound");
    OnDevice guard(binding.recording->index);
    std::vector<storage *> made(binding.recording->outputs.size());
    ports named = ports_of(binding.inputs, made);
    named.shifts = binding.shifts.data();
    check(engine->recording_replay(binding.recording->own, &named));
    std::vector<std::unique_ptr<storage, decltype(engine->storage_release)>> owners;
    owners.reserve(made.size());
    for (storage *each : made)
        owners.emplace_back(each, engine->storage_release);

    c10::NoGradGuard no_grad;
    std::vector<at::Tensor> &tensors = binding.tensors;
    for (size_t i = 0; i < made.size(); i++) {
        const Recording::Output &output = binding.recording->outputs[i];
        tensors.push_back(output.base < 0      ? tensor_over(made[i], output.type)
                          : output.is_its_base ? tensors[output.base]
                                               : tensors[output.base].detach());
        if (output.base < 0)
            tensors.back().unsafeGetTensorImpl()->set_sizes_and_strides(
                output.sizes, output.strides, output.offset);
        else if (!output.is_its_base)
            tensors.back() = tensors.back().as_strided(
                output.sizes, output.strides, tensors.back().storage_offset() + output.offset);
    }
    flush_if_due();
    return {tensors.begin() + named.input_count, tensors.end()};
}

} // namespace anygpu
