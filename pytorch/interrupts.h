// Lets Python's signal handlers run, and raise, while its main thread waits for the device.
#pragma once

namespace anygpu {

void watch_for_interrupts();
// After the engine has reported AG_INTERRUPTED: throws what the handler raised.
void rethrow_interrupt();

} // namespace anygpu
