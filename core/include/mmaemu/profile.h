// Profiles and GPUs: which platform a GEMM reproduces. See docs/profiles.md.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "mmaemu/preset.h"

namespace mmaemu {

inline constexpr std::int64_t max_workspace = std::int64_t{1} << 40;

/// A GPU and its software.
struct Device {
  std::string name;    ///< as the driver gives it
  int capability = 0;  ///< 90 for sm_90
  int sm_count = 0;
  std::string cublaslt;  ///< major.minor.patch, with or without a build number
  std::string torch;     ///< may be empty
};

struct Profile {
  std::string name;
  std::string preset;
  Maturity maturity = Maturity::experimental;
  /// The rest is empty for a profile without a table.
  std::string table_id;
  std::optional<Device> device;
  std::optional<Maturity> split_maturity;
  std::string caller;
  std::optional<std::int64_t> workspace;  ///< bytes
  int alignment = 0;                      ///< bytes; 0 if the caller asks for none
  /// In place of `workspace` for 16 bits with no bias, which torch gives to cuBLAS and not
  /// cuBLASLt.
  std::optional<std::int64_t> mm_workspace;

  /// Whether cuBLASLt chooses there as it does here: name, SM count and version all agree.
  [[nodiscard]] bool matches(const Device& present) const;
};

struct Architecture {
  int capability;
  std::string_view family;
  std::string_view preset;
  std::string_view formats;  ///< the floating-point inputs of its tensor cores
  int fp8_k = 0;             ///< the longest K of an FP8 instruction; 0 if there is none
  bool clusters = false;
  bool tensor_memory = false;
  bool lookup_table_b = false;
};

/// Its preset, with the schemes of split-K that cuBLASLt has there, the usual one first.
Preset preset_of(const Architecture& architecture);

/// Null for a capability that is not known.
const Architecture* find_architecture(int capability);

struct Gpu {
  std::string_view name;
  int capability;         ///< 0 for AMD's
  bool recorded = false;  ///< its own outputs are among the evidence for its preset
  std::string_view gfx;   ///< as "gfx942"; empty for NVIDIA's

  /// "sm_90" or "gfx942"
  [[nodiscard]] std::string architecture() const;
  /// "Hopper" or "CDNA 3"
  [[nodiscard]] std::string_view family() const;
  [[nodiscard]] std::string_view preset() const;
};

std::span<const Gpu> gpus();

/// A name from gpus(), also as the driver or a shop spells it, or an architecture such as "sm_120"
/// or "gfx942", for which the result has no name. Throws UnknownNameError, or
/// UnsupportedFeatureError for CDNA 4.
Gpu parse_gpu(std::string_view text);

/// Nothing unless the name fixes it: "h100" does not, and "h100-sxm" does.
std::optional<int> sm_count_of(std::string_view gpu);

/// Whether `text`, a GPU's name as parse_gpu() takes it, stands for the device that the driver
/// calls `device_name`. A name with no form factor, such as "h100", stands for any.
bool names_device(std::string_view text, std::string_view device_name);

}  // namespace mmaemu
