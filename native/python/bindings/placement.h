// Where a product's arrays are, and running it there.
#pragma once

#include "bindings/arguments.h"
#include "kernel/gemm_data.h"

namespace mmaemu::python {

class Placement {
 public:
  /// A _running.OnGpu; None for the host.
  explicit Placement(nb::object gpu) : gpu_(std::move(gpu)) {}

  /// It must not outlive this, and can be used without the GIL.
  [[nodiscard]] detail::Remote remote() const;

  /// Throws InvalidArgumentError if an output of that size is too large for the host.
  void check_fits(double bytes) const;

  /// For the members of one batch. Returns the warnings.
  [[nodiscard]] nb::list run(std::vector<detail::Gemm> members,
                             const detail::Request& request) const;

 private:
  /// Moves what had to be converted on the host.
  void upload(detail::Gemm& gemm) const;

  nb::object gpu_;
};

}  // namespace mmaemu::python
