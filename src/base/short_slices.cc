#include "base/short_slices.h"

#include <cstdint>

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace tael {

void ask_for_short_slices() {
  struct {  // The kernel's sched_attr, which this C library does not declare.
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_nanoseconds, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER)
    return;
  attributes.slice_nanoseconds = 500'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace tael
