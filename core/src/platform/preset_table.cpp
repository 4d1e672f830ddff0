// The built-in presets. docs/numerics.md and docs/amd.md give the same tables with their sources.
#include "mmaemu/preset.h"

namespace mmaemu {
namespace {

/// No whole GEMM is recorded on these, so it is one chain, with no split.
PresetMode amd_mode(std::vector<Format> inputs, UnitFamily family, int block, Maturity dot,
                    const char* evidence) {
  const Unit unit{.block = block,
                  .term_bits = family >= UnitFamily::cdna3 ? 24 : 0,
                  .result_bits = 23,
                  .floor = -300,
                  .family = family};
  return {std::move(inputs),     unit, dot, Maturity::experimental, 0, {}, evidence,
          Maturity::experimental};
}

std::vector<Preset> amd_presets() {
  using enum Format;
  using enum Maturity;
  using enum UnitFamily;
  const char* models = "two published models, with no recording";
  const char* probes = "two published models and published probes, with no recording";
  const char* mi300x = "MI300X instruction recordings, and no whole GEMM";
  const char* w7900 = "Radeon Pro W7900 instruction recordings, and no whole GEMM";
  const char* w7900_dot2 =
      "Radeon Pro W7900 recordings of v_dot2, and none of a matrix instruction";
  const char* r9700 = "Radeon AI Pro R9700 instruction recordings, and no whole GEMM";
  // clang-format off
  return {
      {"cdna1", {amd_mode({fp16}, cdna1, 4, experimental, models),
                 amd_mode({bf16}, cdna1, 2, experimental, models)}},
      {"cdna2", {amd_mode({fp16}, cdna2, 4, experimental, probes),
                 amd_mode({bf16}, cdna2, 4, experimental, probes)}},
      {"cdna2_legacy_bf16", {amd_mode({bf16}, cdna2, 2, experimental, probes)}},
      {"cdna3", {amd_mode({e4m3fnuz, e5m2fnuz}, cdna3_fp8, 16, validated, mi300x),
                 amd_mode({fp16}, cdna3, 8, validated, mi300x),
                 amd_mode({bf16}, cdna3, 8, validated, mi300x),
                 amd_mode({tf32}, cdna3, 4, validated, mi300x)}},
      {"rdna3", {amd_mode({fp16}, rdna3, 2, validated, w7900),
                 amd_mode({bf16}, rdna3, 2, validated, w7900_dot2)}},
      {"rdna4", {amd_mode({e4m3, e5m2}, rdna4_fp8, 8, validated, r9700),
                 amd_mode({fp16}, rdna4, 4, validated, r9700),
                 amd_mode({bf16}, rdna4, 4, validated, r9700)}},
  };
  // clang-format on
}

std::vector<Preset> nvidia_presets() {
  using enum Maturity;
  using enum Scheme;
  const std::vector<Format> fp8{Format::e4m3, Format::e5m2};
  const std::vector<Format> to_fp4{Format::e4m3, Format::e5m2, Format::e3m2, Format::e2m3,
                                   Format::e2m1};
  const std::vector<Format> fp16{Format::fp16};
  const std::vector<Format> bf16{Format::bf16};
  const std::vector<Format> tf32{Format::tf32};

  // block, F, R, floor, floor with an fp16 accumulator, c late, two fp16 steps
  const Unit volta_16{4, 23, 23, -131, -19};
  const Unit ampere_16{8, 24, 23, -132, -20};
  const Unit ampere_tf32{4, 24, 23, -132};
  const Unit ada_8{16, 13, 13, -132};
  const Unit hopper_8{32, 13, 13, -132};
  const Unit hopper_16{16, 25, 23, -133, -21};
  const Unit hopper_tf32{8, 25, 23, -133};
  const Unit blackwell_8{32, 25, 23, -133};
  const Unit rubin_k64_8{64, 25, 23, -133};
  const Unit b200_mma_sync_8{32, 25, 23, -133, std::nullopt, true};
  const Unit sm90_mma_sync_8{32, 25, 23, -133, -21, true, true};

  // Too few GEMMs on these units are recorded to validate any. Slow accumulation is the same as
  // fast.
  const auto wide = [](const std::vector<Format>& inputs, const Unit& unit, Maturity dot,
                       const char* evidence) {
    return PresetMode{inputs, unit, dot, experimental, 0, {contiguous}, evidence};
  };
  const auto with_16_and_tf32 = [&](std::vector<PresetMode> modes, const Unit& unit_16,
                                    const Unit& unit_tf32, Maturity dot, const char* evidence) {
    modes.push_back(wide(fp16, unit_16, dot, evidence));
    modes.push_back(wide(bf16, unit_16, dot, evidence));
    modes.push_back(wide(tf32, unit_tf32, dot, evidence));
    return modes;
  };
  const char* two_blocks = "a hypothesis with no recording: a K = 64 instruction is two blocks";
  const char* one_block = "a hypothesis with no recording: a K = 64 instruction is one block";
  const char* as_hopper = "a hypothesis with no recording: as hopper";

  // After the modes: sparse A, MX, NVFP4, lookup-table B
  // clang-format off
  return {
      {"volta", {wide(fp16, volta_16, validated, "V100 instruction recordings")}},
      {"turing", {wide(fp16, ampere_16, experimental, "MMA-Sim's model, with no recording")}},
      {"ampere", with_16_and_tf32(
          {}, ampere_16, ampere_tf32, validated, "A100 and A2 instruction recordings"), true},
      {"ada", with_16_and_tf32(
          {{fp8, ada_8, validated, validated, 128, {serial, pairwise},
            "instruction recordings, and cuBLASLt GEMMs on an RTX 4060", validated, 32}},
          ampere_16, ampere_tf32, validated, "Ada and L40S instruction recordings"), true},
      {"hopper", with_16_and_tf32(
          {{fp8, hopper_8, validated, validated, 128, {contiguous},
            "instruction recordings, and cuBLASLt GEMMs on an H100 PCIe", experimental, {}, false}},
          hopper_16, hopper_tf32, validated, "H100 and H200 instruction recordings"), true},
      {"blackwell_native", with_16_and_tf32(
          {{to_fp4, blackwell_8, experimental, experimental, 0, {contiguous, serial, pairwise},
            "a few B200 results for each format, and three published models that agree"}},
          hopper_16, hopper_tf32, validated,
          "B200 instruction recordings, and five bf16 GEMMs on a GB10"), true, true, true},
      {"b200_mma_sync",
       {{fp8, b200_mma_sync_8, experimental, experimental, std::nullopt, {},
         "a fit to the B200's fp32 mma.sync recordings, which other models fit too"}}},
      {"sm90_mma_sync",
       {{fp8, sm90_mma_sync_8, validated, experimental, std::nullopt, {},
         "H100, H200 and B200 mma.sync recordings; cuBLAS does not use this path"}}},
      {"rubin", with_16_and_tf32(
          {wide(to_fp4, blackwell_8, experimental, two_blocks)},
          hopper_16, hopper_tf32, experimental, as_hopper), true, true, true, true},
      {"rubin_k64", with_16_and_tf32(
          {wide(to_fp4, rubin_k64_8, experimental, one_block)},
          hopper_16, hopper_tf32, experimental, as_hopper), true, true, true, true},
  };
  // clang-format on
}

}  // namespace

const std::vector<Preset>& presets() {
  static const std::vector<Preset> table = [] {
    std::vector<Preset> all = nvidia_presets();
    for (Preset& preset : amd_presets()) all.push_back(std::move(preset));
    return all;
  }();
  return table;
}

}  // namespace mmaemu
