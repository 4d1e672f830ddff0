// A command's output files. None appears before all are written, and a signal leaves none behind.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "mmaemu/io.h"

namespace mmaemu::cli {

std::vector<std::string> names_of(const std::vector<NamedMatrix>& tensors);

/// Sets up the signals and the standard streams. It comes before any file is opened.
void guard_outputs(bool json);

/// There is at most one at a time. A file is opened after the inputs are, so that it is none of
/// them.
class Outputs {
 public:
  Outputs();
  ~Outputs();
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;

  /// Null if no location is given.
  OutputFile* open(const std::optional<std::string>& location,
                   std::vector<std::string> names = {"output"});
  OutputFile& open_raw(const std::string& path);
  void commit();

 private:
  OutputFile& check_newest();

  std::list<OutputFile> files_;
};

}  // namespace mmaemu::cli
