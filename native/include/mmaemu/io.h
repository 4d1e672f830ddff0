// Tensors and tables in files. A location is a path, or FILE.safetensors:NAME, where a model's
// folder or its index can stand for the file. Errors name the location.
#pragma once

#include <string>
#include <vector>

#include "mmaemu/files.h"
#include "mmaemu/quantized.h"
#include "mmaemu/table.h"

namespace mmaemu {

/// Maps the file into memory. It must not be changed while the tensor, or a matrix on it, lives.
TensorFile load_tensor(const std::string& location, const TextOptions& text = {});

/// FILE.safetensors:NAME, with the scales, positions or tables that the file has beside it.
/// `format` is for codes whose file does not say it; e4m3fnuz converts e4m3 codes as vLLM does.
/// Throws if a scale may have been missed.
Quantized load_quantized(const std::string& location, std::optional<Format> format = std::nullopt,
                         std::optional<Recipe> recipe = std::nullopt);

Table load_table(const std::string& path);

/// A file that appears whole or not at all: it is written beside its destination, then renamed.
class OutputFile {
 public:
  /// Creates the temporary file, so that a bad destination is found before any work. `names` are
  /// those of the tensors to come; a name in the location replaces a single one. A safetensors
  /// file that holds other tensors than these is not replaced.
  explicit OutputFile(const std::string& location, std::vector<std::string> names = {"output"});
  struct Raw {};
  /// For write_raw(), which takes any bytes.
  OutputFile(Raw /*tag*/, std::string path);
  /// Removes the temporary file, unless it was committed.
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  /// One tensor for each name, in their order. The tensors' own names are not used.
  void write(std::vector<NamedMatrix> tensors);
  /// `produce` gives the file's bytes to the sink.
  void write_raw(const std::function<void(const ByteSink&)>& produce);
  /// Throws if the destination has come to hold other tensors. commit() checks that too.
  void check_destination() const;
  void commit();

  /// With links resolved.
  [[nodiscard]] const std::string& path() const { return path_; }
  /// For a signal handler to remove.
  [[nodiscard]] const std::string& temporary_path() const { return temporary_path_; }

 private:
  void create_temporary(const std::string& destination);

  std::string location_;
  std::string path_;
  std::string temporary_path_;
  std::vector<std::string> names_;
  FileKind kind_{};
  int descriptor_ = -1;
  bool written_ = false;
  bool committed_ = false;
};

/// Writes one matrix through an OutputFile.
void save_matrix(const std::string& location, const Matrix& matrix);

}  // namespace mmaemu
