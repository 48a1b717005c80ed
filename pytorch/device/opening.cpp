// Which of the engine's devices PyTorch's indices stand for, and opening them.
#include "pytorch/device/interpreter.h"
#include "pytorch/engine.h"

#include <numeric>
#include <sstream>

namespace anygpu {
namespace {

using DeviceList = std::vector<int>;

std::atomic<ag_device *> opened_devices[MAX_CHOSEN_DEVICES];
std::atomic<int64_t> totals[MAX_CHOSEN_DEVICES];
std::atomic<const DeviceList *> visible_devices;
std::atomic<bool> heeds_variable, is_announcement_due;

// What the engine said while it chose, and the failure that ended its search for a GPU.
std::mutex remarks_lock;
std::string notices, end_of_search;

void keep_notice(const char *notice) {
    std::lock_guard guard(remarks_lock);
    notices += c10::str(notices.empty() ? "" : "; ", notice);
}

ag_device *open_chosen(int index) {
    ag_device *device = nullptr;
    ag_set_interrupt_check(nullptr); // the self-test waits under a lock
    ag_status status = engine->routes_open_chosen(index, &device);
    watch_for_interrupts();
    TORCH_CHECK(status == AG_OK, "anygpu: ", ag_error_message());
    return device;
}

int count_chosen() {
    int count = 0;
    bool keeps_remarks = is_announcement_due;
    if (keeps_remarks)
        ag_set_notice_handler(keep_notice);
    ag_status status = engine->routes_count_chosen(&count);
    if (keeps_remarks) {
        ag_set_notice_handler(nullptr);
        std::lock_guard guard(remarks_lock);
        end_of_search = ag_error_message();
    }
    TORCH_CHECK(status == AG_OK, "anygpu: ", ag_error_message());
    return count;
}

// As with CUDA, the list ends at its first entry that names no device.
DeviceList listed(const char *list, int count) {
    DeviceList indices;
    std::istringstream entries(list);
    int index = 0;
    while (entries >> index && index >= 0 && index < count &&
           !std::count(indices.begin(), indices.end(), index)) {
        indices.push_back(index);
        entries.ignore(std::numeric_limits<std::streamsize>::max(), ',');
    }
    return indices;
}

const char *visible_list() { return heeds_variable ? getenv("CUDA_VISIBLE_DEVICES") : nullptr; }

// The variable is read until a device is found, since programs set it after importing PyTorch.
const DeviceList &visible() {
    static const DeviceList none;
    if (const DeviceList *known = visible_devices)
        return *known;
    const char *list = visible_list();
    if (list && (list[0] == '\0' || list[0] == '-'))
        return none;
    auto found = std::make_unique<DeviceList>(count_chosen());
    std::iota(found->begin(), found->end(), 0);
    // On its own route, CUDA's driver has applied the list.
    if (list && strcmp(ag_device_route(open_chosen(0)), "cuda") != 0)
        *found = listed(list, static_cast<int>(found->size()));
    const DeviceList *unset = nullptr;
    return visible_devices.compare_exchange_strong(unset, found.get()) ? *found.release() : *unset;
}

void check_exists(c10::DeviceIndex index) {
    int count = device_count();
    if (index < count)
        return;
    const char *list = visible_list();
    TORCH_CHECK(count > 0, "anygpu: no GPU is available, since CUDA_VISIBLE_DEVICES is '",
                list ? list : "", "'");
    TORCH_CHECK(false, "anygpu: device ", +index, " does not exist, since there ",
                count == 1 ? "is one device" : c10::str("are ", count),
                "; `anygpu doctor` lists them, and ",
                list ? "ANYGPU_DEVICE and CUDA_VISIBLE_DEVICES choose" : "ANYGPU_DEVICE chooses",
                " among them");
}

} // namespace

void heed_visible_devices() { heeds_variable = true; }

void announce_first_device() { is_announcement_due = true; }

int device_count() { return static_cast<int>(visible().size()); }

c10::DeviceIndex checked_index(c10::DeviceIndex index) {
    if (index <= 0)
        return index < 0 ? current_index : index;
    check_exists(index);
    return index;
}

ag_device *device_if_open(int index) { return opened_devices[index]; }

bool has_lost_gpu_to_fork() {
    return std::any_of(std::begin(opened_devices), std::end(opened_devices), [](ag_device *device) {
        return device && engine->stream_is_orphaned(engine->device_stream(device));
    });
}

ag_device *open_device() {
    if (ag_device *device = opened_devices[current_index])
        return device;
    check_exists(current_index);
    ag_device *device = open_chosen(visible()[current_index]);
    totals[current_index] = engine->device_memory_bytes(device);
    opened_devices[current_index] = device;
    if (is_announcement_due.exchange(false)) {
        std::unique_lock guard(remarks_lock);
        std::pair remarks(notices, end_of_search);
        guard.unlock();
        announce(remarks.first, remarks.second);
    }
    return device;
}

stream *open_stream() { return engine->device_stream(open_device()); }

int64_t total_memory() {
    open_device();
    return totals[current_index];
}

} // namespace anygpu
