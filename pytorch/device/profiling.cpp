#include "pytorch/device/profiling.h"

#include "pytorch/engine.h"

#include <limits>
#include <sstream>

namespace anygpu {
namespace {

struct Step {
    std::string device, category, name;
    double start, end;
};

auto &steps = *new std::vector<Step>;

void keep_step(const span *heard) {
    if (heard->device)
        steps.push_back({heard->device, heard->category, heard->name, heard->start, heard->end});
}

int index_of(const std::string &device) {
    int index = 0;
    while (index < MAX_CHOSEN_DEVICES - 1 && device != ag_device_name(device_if_open(index)))
        index++;
    return index;
}

} // namespace

void start_profiling() { engine->trace_listen(keep_step); }

std::string stop_profiling() {
    engine->trace_listen(nullptr);
    std::ostringstream lines;
    lines.imbue(std::locale::classic());
    lines.precision(std::numeric_limits<double>::digits10);
    double now = engine->clock_seconds();
    for (const Step &step : std::exchange(steps, {}))
        lines << index_of(step.device) << ' ' << step.category << ' ' << now - step.start << ' '
              << step.end - step.start << ' ' << step.name << '\n';
    return lines.str();
}

} // namespace anygpu
