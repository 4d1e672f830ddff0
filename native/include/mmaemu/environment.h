// The defaults that environment variables give to planning. An argument wins over a variable.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "mmaemu/dot.h"
#include "mmaemu/plan.h"

namespace mmaemu {

/// The .zst files in the folders of MMAEMU_TABLE_PATH.
std::vector<std::string> user_table_files();

/// The shipped tables and those files, which are read once for each value of the variable.
/// It asks cuBLASLt on that GPU where no table answers.
std::shared_ptr<const Catalog> user_catalog(int device = 0);

/// With MMAEMU_PROFILE, MMAEMU_SPLITK_STRICT and MMAEMU_TABLE_PATH applied. scaled_mm() does this
/// itself; plan_gemm(), explain() and dot() read no variable.
GemmOptions with_environment(GemmOptions options, int device = 0);
DotOptions with_environment(DotOptions options);

}  // namespace mmaemu
