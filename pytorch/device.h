// Devices, streams and events. The engine has one in-order queue, which every stream stands for.
#pragma once

#include "engine.h"

namespace anygpu {

void install_hooks();
// `type` is ours, or one that is an alias of it.
void install_guard(c10::DeviceType type);

} // namespace anygpu
