// What the shim asks of Python.
#pragma once

#include <string>

namespace anygpu {

// Lets Python's signal handlers run, and raise, while its main thread waits for the device.
void watch_for_interrupts();
// After the engine has reported AG_INTERRUPTED: throws what the handler raised.
void rethrow_interrupt();

// Has the launcher print its first line.
void announce(const std::string &notices, const std::string &end_of_search);

// Whether Python might take an IndexError of this thread's for the end of a sequence.
bool is_inside_getitem();

} // namespace anygpu
