#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tael::cpu {

// In ascending order. Avx2 includes FMA and BMI2; Avx512 is F, BW, DQ and VL.
enum class Isa { Scalar, Avx2, Avx512 };

std::string_view isa_name(Isa isa);

// Its maker's name for this processor, and the numbers of its model.
std::string processor_name();

// Those that this processor has, ascending.
std::vector<Isa> supported_isas();

// The best of them, capped by the environment's TAEL_ISA. Throws for a value that it does not know.
Isa default_isa();

}  // namespace tael::cpu
