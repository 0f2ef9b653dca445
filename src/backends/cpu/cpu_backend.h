#pragma once

#include <memory>

#include "backends/cpu/isa.h"
#include "engine/backend.h"

namespace tael {

std::shared_ptr<const Backend> make_cpu_backend(cpu::Isa isa = cpu::default_isa());

}  // namespace tael
