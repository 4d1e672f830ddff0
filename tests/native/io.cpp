#include <filesystem>

#include "mmaemu/mmaemu.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;
namespace fs = std::filesystem;

namespace {

class Folder {
 public:
  Folder() { fs::create_directory(path_); }
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  std::string operator/(const std::string& name) const { return path_ / name; }
  [[nodiscard]] auto entries() const { return std::distance(fs::directory_iterator(path_), {}); }

 private:
  fs::path path_ = fs::temp_directory_path() / ("mmaemu-" + std::to_string(std::random_device()()));
};

double first_value(const std::string& location) { return load_tensor(location).tensor.value(0, 0); }

}  // namespace

TEST_CASE("an output appears only when it is committed") {
  const Folder folder;
  save_matrix(folder / "y.npy", row_of(Format::fp32, {1}));
  {
    OutputFile file(folder / "y.npy");
    CHECK_THAT(refusal([&] { file.commit(); }), Contains("not been written"));
    file.write({{.matrix = row_of(Format::fp32, {2}), .shape = {1}}});
    CHECK(folder.entries() == 2);
  }
  CHECK(folder.entries() == 1);
  CHECK(first_value(folder / "y.npy") == 1);
}

TEST_CASE("replacing a file keeps its permissions, its links and tensors that are mapped from it") {
  const Folder folder;
  save_matrix(folder / "y.npy", row_of(Format::fp32, {1}));
  fs::permissions(folder / "y.npy", fs::perms{0640});
  fs::create_symlink("y.npy", folder / "link.npy");
  const Tensor mapped = load_tensor(folder / "y.npy").tensor;

  save_matrix(folder / "link.npy", row_of(Format::fp32, {2}));
  CHECK(fs::is_symlink(folder / "link.npy"));
  CHECK(fs::status(folder / "y.npy").permissions() == fs::perms{0640});
  CHECK(first_value(folder / "y.npy") == 2);
  CHECK(mapped.value(0, 0) == 1);

  fs::remove(folder / "y.npy");
  save_matrix(folder / "link.npy", row_of(Format::fp32, {3}));
  CHECK(first_value(folder / "y.npy") == 3);
}

TEST_CASE("a safetensors file is not replaced if other tensors would be lost") {
  const Folder folder;
  save_matrix(folder / "m.safetensors:a:b", row_of(Format::bf16, {1}));
  save_matrix(folder / "m.safetensors:a:b", row_of(Format::bf16, {2}));
  CHECK_THAT(refusal([&] { save_matrix(folder / "m.safetensors:y", row_of(Format::bf16, {3})); }),
             Contains("'a:b'"));
  CHECK(first_value(folder / "m.safetensors:a:b") == 2);
}

TEST_CASE("errors name the file and keep their kind") {
  const Folder folder;
  CHECK_THAT(refusal([&] { load_tensor(folder / "no.npy"); }),
             Contains("no.npy") && Contains("No such file"));
  fs::create_directory(folder / "d.npy");
  CHECK_THAT(refusal([&] { load_tensor(folder / "d.npy"); }), Contains("folder"));
  CHECK_THAT(refusal([&] { OutputFile(folder / "d.npy"); }), Contains("not a regular file"));
  save_matrix(folder / "m.safetensors", row_of(Format::bf16, {1}));
  CHECK_THAT(refusal<UnknownNameError>([&] { load_tensor(folder / "m.safetensors:x"); }),
             Contains("m.safetensors") && Contains("'output'"));
}
