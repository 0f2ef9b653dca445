#pragma once

#include <optional>
#include <string>

// Some faults, such as an uncorrectable error in a GPU's memory, leave a device unusable until the
// process is started again. The backend that meets one records it here, and a server reads the
// record for its health checks. It belongs to the whole process, as the fault does. Any thread may
// call these.

namespace tael {

// Only the first reason is kept.
void record_device_loss(const std::string& reason);

// Empty while every device works.
std::optional<std::string> device_loss();

// The listener is called once, on the thread that meets the fault.
void on_device_loss(void (*listener)(const std::string& reason));

}  // namespace tael
