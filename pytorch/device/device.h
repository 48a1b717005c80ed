// Devices, streams and events. A device has one in-order queue, which all its streams stand for.
#pragma once

#include "pytorch/engine.h"

namespace anygpu {

void install_hooks();
// `type` is ours, or one that is an alias of it.
void install_guard(c10::DeviceType type);

} // namespace anygpu
