// A small made-up table. No GPU gave its rows.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "mmaemu/plan.h"

namespace testing {

inline nlohmann::json lab_description() {
  return nlohmann::json::parse(R"({
    "id": "lab",
    "platform": {"gpu": "Lab GPU", "capability": "sm_89", "sm_count": 8, "cublaslt": "12.9.1.4"},
    "profiles": [{"name": "lab", "workspace": 1024, "alignment": 256,
                  "maturity": "validated", "split_maturity": "validated"}],
    "envelopes": [{"workspace": 1024, "verified": true, "evidence": "made up", "k_min": 64,
                   "k_grid": [512, 1024, 2048],
                   "bounds": [{"a": "e4m3", "b": "e4m3", "out": "fp32", "fast": true,
                               "above": [1000, null, 3000]}]}],
    "verified": [{"a": "e4m3", "b": "e4m3", "out": "fp32", "fast": true,
                  "splits": ["2,serial", "3,pairwise"]}]
  })");
}

inline constexpr const char* lab_rows =
    "M,N,K,a,b,out,fast,workspace,S,custom_option\n"
    "1,32,512,e4m3,e4m3,fp32,1,1024,3,1\n"
    "2,32,512,e4m3,e4m3,fp32,1,1024,3,1\n"
    "3,32,512,e4m3,e4m3,fp32,1,1024,2,0\n"
    "5,32,512,e4m3,e4m3,fp32,1,1024,2,7\n"
    "6,32,512,e4m3,e4m3,fp32,1,1024,1,0\n"
    "1,64,256,e5m2,e4m3,bf16,0,1024,4,2\n";

inline constexpr const char* lab_rows_of_16_bits =
    "M,N,K,a,b,out,fast,workspace,S,custom_option,bias,merge,k_order\n"
    "1,32,520,bf16,bf16,bf16,0,1024,4,0,0,narrow,remainder-first\n"
    "2,32,520,bf16,bf16,bf16,0,1024,2,0,0,in-place,\n"
    "9,32,520,bf16,bf16,bf16,0,1024,1,0,0,,sliced\n"
    "2,32,520,bf16,bf16,bf16,0,1024,3,0,1,wide,plain\n";

inline std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

inline std::vector<std::byte> lab_file(const nlohmann::json& description = lab_description(),
                                       std::string_view rows = lab_rows) {
  return mmaemu::import_table(bytes_of(description.dump()), bytes_of(rows));
}

inline std::shared_ptr<mmaemu::Catalog> lab_catalog(std::string_view rows = lab_rows) {
  auto catalog = std::make_shared<mmaemu::Catalog>();
  catalog->add(mmaemu::Table(lab_file(lab_description(), rows)));
  return catalog;
}

}  // namespace testing
