#include "pytorch/device/memory.h"

#include "pytorch/device/faults.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include <map>
#include <mutex>
#include <pthread.h>

namespace anygpu {
namespace {

// An address is TAG | number << OFFSET_BITS | offset. No process maps memory up there.
constexpr int OFFSET_BITS = 38, NUMBER_BITS = 24;
constexpr uint64_t TAG = uint64_t{1} << (OFFSET_BITS + NUMBER_BITS);

class AddressBook {
  public:
    struct Entry {
        storage *owned;
        int64_t bytes; // while it is free: the next free number
        c10::DeviceIndex index;
    };

    void *add(storage *owned, int64_t bytes) {
        std::unique_lock guard(lock);
        int64_t number = first_free ? first_free : used;
        if (!entries || bytes >> OFFSET_BITS || number >> NUMBER_BITS) {
            guard.unlock();
            engine->storage_release(owned);
            TORCH_CHECK_WITH(OutOfMemoryError, false,
                             "anygpu: a storage is too large, or one too many");
        }
        if (first_free)
            first_free = entries[number].bytes;
        else
            used++;
        entries[number] = {owned, bytes, current_index};
        Usage &used_here = usage[current_index];
        used_here.allocated += bytes;
        used_here.peak = std::max(used_here.peak, used_here.allocated);
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        return reinterpret_cast<void *>(TAG | number << OFFSET_BITS);
    }

    storage *remove(const void *address) {
        std::lock_guard guard(lock);
        Entry &entry = at(address);
        usage[entry.index].allocated -= entry.bytes;
        entry.bytes = std::exchange(first_free, &entry - entries);
        return entry.owned;
    }

    Entry &at(const void *address) {
        return entries[(reinterpret_cast<uint64_t>(address) - TAG) >> OFFSET_BITS];
    }

    std::mutex lock;
    struct Usage {
        int64_t allocated, peak;
    } usage[MAX_CHOSEN_DEVICES] = {};

  private:
    // The table's pages are not touched until they are needed. The table never moves, so reading it
    // needs no lock.
    Entry *entries = static_cast<Entry *>(calloc(size_t{1} << NUMBER_BITS, sizeof(Entry)));
    int64_t used = 1, first_free = 0;
};

// Tensors outlive static destructors, so these objects are never destroyed.
AddressBook &addresses = *new AddressBook;

void release_address(void *address) {
    if (address)
        engine->storage_release(addresses.remove(address));
}

c10::DataPtr pointer_to(storage *owned, int64_t bytes) {
    void *address = addresses.add(owned, bytes);
    return {address, address, release_address, the_device()};
}

storage *empty_storage() {
    static std::once_flag made[MAX_CHOSEN_DEVICES];
    static storage *empty[MAX_CHOSEN_DEVICES];
    stream *queue = open_stream();
    std::call_once(made[current_index],
                   [&] { check(engine->storage_create(queue, 0, &empty[current_index])); });
    return empty[current_index];
}

bool is_ours(const void *address) {
    return reinterpret_cast<uint64_t>(address) >> (OFFSET_BITS + NUMBER_BITS) == 1;
}

view *view_at(frame *frame, const void *address, ag_dtype dtype, int64_t element_bytes) {
    static const view blank{};
    auto bits = reinterpret_cast<uint64_t>(address);
    TORCH_CHECK(!address || is_ours(address),
                "anygpu: this tensor's memory did not come from anygpu");
    view *result = engine->frame_alias(frame, &blank);
    result->dtype = dtype;
    result->storage = address ? addresses.at(address).owned : empty_storage();
    result->layout.offset =
        static_cast<int64_t>(bits % (uint64_t{1} << OFFSET_BITS)) / element_bytes;
    return result;
}

view *bytes_at(frame *frame, const void *address, int64_t count) {
    view *result = view_at(frame, address, AG_UINT8, 1);
    result->layout.rank = 1;
    result->layout.sizes[0] = count;
    result->layout.strides[0] = 1;
    return result;
}

class DeviceMemory final : public c10::DeviceAllocator {
  public:
    c10::DataPtr allocate(size_t bytes) override {
        if (bytes == 0)
            return {nullptr, the_device()};
        storage *created = nullptr;
        check(engine->storage_create(open_stream(), static_cast<int64_t>(bytes), &created));
        return pointer_to(created, static_cast<int64_t>(bytes));
    }

    c10::DeleterFnPtr raw_deleter() const override { return release_address; }

    void copy_data(void *target, const void *source, size_t bytes) const override {
        Frame frame("copy");
        auto count = static_cast<int64_t>(bytes);
        engine->op_copy_into(frame, bytes_at(frame, target, count), bytes_at(frame, source, count));
        check(frame.status());
    }

    bool initialized() override { return true; }
    void recordStream(const c10::DataPtr &, c10::Stream) override {}
    void resetAccumulatedStats(c10::DeviceIndex) override {}

    void emptyCache(c10::MempoolId_t) override {
        for (int index = 0; index < MAX_CHOSEN_DEVICES; index++)
            if (ag_device *device = device_if_open(index))
                check(ag_empty_cache(device));
    }

    void resetPeakStats(c10::DeviceIndex index) override {
        OnDevice chosen(index);
        if (device_if_open(current_index)) {
            finish_queue();
            engine->stream_restart_peak_reserved(open_stream());
        }
        AddressBook::Usage &usage = addresses.usage[current_index];
        std::lock_guard guard(addresses.lock);
        usage.peak = usage.allocated;
    }

    c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex index) override {
        OnDevice chosen(index);
        c10::CachingDeviceAllocator::DeviceStats stats;
        stats.reserved_bytes[0].current = reserved_bytes();
        stats.reserved_bytes[0].peak = engine->stream_peak_reserved_bytes(open_stream());
        std::lock_guard guard(addresses.lock);
        AddressBook::Usage &usage = addresses.usage[current_index];
        stats.allocated_bytes[0].current = usage.allocated;
        stats.allocated_bytes[0].peak = usage.peak;
        stats.active_bytes[0] = stats.requested_bytes[0] = stats.allocated_bytes[0];
        return stats;
    }

    std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex index) override {
        OnDevice chosen(index);
        int64_t total = total_memory();
        return {std::max<int64_t>(total - reserved_bytes(), 0), total};
    }

  private:
    // Memory is taken from the driver when work runs, not when it is queued.
    static int64_t reserved_bytes() {
        finish_queue();
        return ag_device_statistic(open_device(), AG_RESERVED_BYTES);
    }
};

// An upload copies its source at the call, so pinned memory only has to be known again.
class PinnedMemory final : public c10::Allocator {
  public:
    c10::DataPtr allocate(size_t bytes) override;
    void copy_data(void *target, const void *source, size_t bytes) const override {
        default_copy_data(target, source, bytes);
    }

    std::mutex lock;
    std::map<const char *, size_t, std::greater<>> blocks;
};

DeviceMemory &device_memory = *new DeviceMemory;
PinnedMemory &pinned_memory = *new PinnedMemory;

void release_pinned(void *data) {
    unpin(data);
    c10::free_cpu(data);
}

c10::DataPtr PinnedMemory::allocate(size_t bytes) {
    void *data = c10::alloc_cpu(bytes);
    c10::DataPtr owner(data, data, release_pinned, c10::kCPU);
    if (data)
        pin(data, bytes);
    return owner;
}

} // namespace

void install_allocator() {
    c10::SetAllocator(device_type, &device_memory);
    auto unlock = [] { addresses.lock.unlock(), pinned_memory.lock.unlock(); };
    pthread_atfork([] { std::lock(addresses.lock, pinned_memory.lock); }, unlock, unlock);
}

c10::Allocator *pinned_allocator() { return &pinned_memory; }

bool pin(const void *data, size_t bytes) {
    at::globalContext().lazyInitDevice(device_type); // or PyTorch would not ask
    std::lock_guard guard(pinned_memory.lock);
    return pinned_memory.blocks.insert_or_assign(static_cast<const char *>(data), bytes).second;
}

bool unpin(const void *data) {
    std::lock_guard guard(pinned_memory.lock);
    return pinned_memory.blocks.erase(static_cast<const char *>(data)) > 0;
}

bool is_pinned(const void *data) {
    std::lock_guard guard(pinned_memory.lock);
    const char *byte = static_cast<const char *>(data);
    auto block = pinned_memory.blocks.lower_bound(byte);
    return block != pinned_memory.blocks.end() && byte < block->first + block->second;
}

c10::Device device_at(const void *address) {
    return {device_type, is_ours(address) ? addresses.at(address).index : current_index};
}

storage *storage_at(const void *address) {
    return is_ours(address) ? addresses.at(address).owned : nullptr;
}

void check_is_here(const at::TensorBase &tensor) {
    TORCH_CHECK(tensor.device() == the_device(),
                "Expected all tensors to be on the same device, but found at least two devices, ",
                the_device(), " and ", tensor.device(), "!");
}

at::Tensor empty_tensor(c10::IntArrayRef sizes, c10::ScalarType type,
                        std::optional<c10::MemoryFormat> format) {
    return at::detail::empty_generic(
        sizes, &device_memory, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), type, format);
}

at::Tensor tensor_over(storage *shared, c10::ScalarType type) {
    int64_t bytes = engine->storage_share(shared);
    c10::Storage storage(c10::Storage::use_byte_size_t(), bytes, pointer_to(shared, bytes),
                         &device_memory, true);
    return at::detail::make_tensor<c10::TensorImpl>(
        std::move(storage), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
        c10::scalarTypeToTypeMeta(type));
}

at::Tensor tensor_of(const view *values) {
    at::Tensor tensor = tensor_over(values->storage, torch_dtype(values->dtype));
    const layout &shape = values->layout;
    auto rank = static_cast<size_t>(shape.rank);
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(
        c10::IntArrayRef(shape.sizes, rank), c10::IntArrayRef(shape.strides, rank), shape.offset);
    return tensor;
}

view *view_of(frame *frame, const at::TensorBase &tensor, ag_dtype dtype) {
    check_is_here(tensor);
    c10::IntArrayRef sizes = tensor.sizes(), strides = tensor.strides();
    TORCH_CHECK(sizes.size() <= MAX_RANK, "anygpu: a tensor may have ", int{MAX_RANK},
                " dimensions at most");
    TORCH_CHECK(tensor.numel() <= MAX_ELEMENTS, "anygpu: a tensor may have 2^56 elements at most");
    const c10::Storage &storage = tensor.storage();
    int64_t element_bytes = tensor.element_size();
    view *result = view_at(frame, storage.data(), dtype, element_bytes);
    result->layout.rank = static_cast<int>(sizes.size());
    result->layout.offset += tensor.storage_offset();
    int64_t end = tensor.storage_offset() + 1;
    for (size_t d = 0; d < sizes.size(); d++) {
        result->layout.sizes[d] = sizes[d];
        result->layout.strides[d] = strides[d];
        end += (sizes[d] - 1) * strides[d];
    }
    // A storage can be shrunk under its tensors, and kernels do not check.
    TORCH_CHECK(
        tensor.numel() == 0 ||
            (storage.data() && end * element_bytes <= static_cast<int64_t>(storage.nbytes())),
        "anygpu: this tensor reaches past the end of its storage");
    guard_if_weights(tensor, result);
    return result;
}

bool is_plain_on_device(const at::Tensor &tensor) {
    return tensor.device().type() == device_type && !at::isTensorSubclassLike(tensor) &&
           !tensor.is_nested() && !tensor.is_neg() && !tensor._is_zerotensor() &&
           !tensor._fw_grad(0).defined();
}

void resize_storage(const c10::Storage &storage, size_t bytes) {
    TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
    OnDevice guard(storage.device().index());
    c10::DataPtr resized = device_memory.allocate(bytes);
    device_memory.copy_data(resized.get(), storage.data(), std::min(bytes, storage.nbytes()));
    storage.set_data_ptr_noswap(std::move(resized));
    storage.set_nbytes(bytes);
}

} // namespace anygpu
