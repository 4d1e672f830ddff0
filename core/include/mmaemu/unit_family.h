// Which step a unit takes. It includes nothing, so that device compilers can take it.
#pragma once

namespace mmaemu {

/// NVIDIA's units share one step, and differ in its numbers. Each of AMD's has its own.
enum class UnitFamily { nvidia, cdna1, cdna2, cdna3, cdna3_fp8, rdna3, rdna4, rdna4_fp8 };

}  // namespace mmaemu
