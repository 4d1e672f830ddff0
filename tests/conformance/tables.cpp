#include "support/tables.h"

#include <map>

#include "splitk/container.h"
#include "splitk/shipped.h"
#include "support/checks.h"
#include "support/random.h"

using namespace mmaemu;
using namespace testing;
using namespace std::string_literals;
using Catch::Contains;
using nlohmann::json;

namespace {

const Setting lab_setting{1024, {.fast = true}};

std::string exported(const Table& table, void (*write)(const Table&, const ByteSink&)) {
  std::string text;
  write(table, [&](std::span<const std::byte> piece) {
    text.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  });
  return text;
}

std::string contents_of(std::span<const std::byte> file) {
  return std::string(detail::unpack_frame(file).contents);
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = text.find(from); at != std::string::npos;
       at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string refusal_of(std::span<const std::byte> file) {
  return refusal([&] { Table{file}; });
}

}  // namespace

TEST_CASE("the shipped tables are small and whole, and every row is found") {
  const std::map<std::string_view, std::pair<std::int64_t, std::int64_t>> counts{
      {"heur_h100pcie_lt12.8.3.14", {1'767'416, 36'457}},
      {"heur_rtx4060_lt12.8.3.14", {1'228'448, 125'980}}};
  for (const auto& [id, profiles] : detail::shipped_tables) {
    const Table table = Catalog().table(id);
    CHECK(table.file().size() < 32'000);
    CHECK(table.description().id == id);
    CHECK(std::ranges::equal(table.description().profiles, profiles, {}, &Profile::name));
    const TableAudit result = audit(table);
    CHECK(std::pair(result.rows, result.split_rows) == counts.at(id));
    CHECK(result.problems.empty());

    std::int64_t missed = 0;
    std::pair<std::int64_t, std::int64_t> covered;
    std::int64_t row = 0;
    for (const Setting& setting : table.settings()) {
      covered.first += table.coverage(setting).rows;
      covered.second += table.coverage(setting).split_rows;
      table.for_each_row(setting, [&](const Shape& shape, const Heuristic& heuristic) {
        if (row++ % sample_step() == 0 && table.find(shape, setting) != heuristic) ++missed;
      });
    }
    CHECK(missed == 0);
    CHECK(covered == counts.at(id));
  }
}

TEST_CASE("a table finds the rows that it was made from, and no others") {
  detail::Random random(4);
  const auto below = [&](std::uint64_t limit) { return static_cast<int>(random.next() % limit); };
  const auto draw = [&] {
    return std::pair(Setting{below(3) * (max_workspace / 2),
                             {below(2) == 0 ? Format::e4m3 : Format::e5m2, Format::e4m3,
                              below(2) == 0 ? Format::fp16 : Format::e5m2, below(2) == 0}},
                     Shape{below(40) == 0 ? max_dimension : below(30) + 1, 16 * (below(3) + 1),
                           below(2) == 0 ? 128 : max_dimension});
  };
  std::map<std::pair<Setting, Shape>, Heuristic> rows;
  std::string csv = "M,N,K,a,b,out,fast,workspace,S,custom_option\n";
  for (int i = 0; i < 2000; ++i) {
    const auto [setting, shape] = draw();
    const Heuristic heuristic =
        below(3) > 0 ? Heuristic{} : Heuristic{below(2) == 0 ? 2 : max_splits, below(2) * 65535};
    if (!rows.emplace(std::pair(setting, shape), heuristic).second) continue;
    std::ostringstream line;
    line << shape.m << ',' << shape.n << ',' << shape.k << ',' << name(setting.kind.a) << ",e4m3,"
         << name(setting.kind.out) << ',' << setting.kind.fast << ',' << setting.workspace << ','
         << heuristic.splits << ',' << heuristic.custom_option << '\n';
    csv += line.str();
  }
  const Table table(lab_file(lab_description(), csv));
  for (const auto& [key, heuristic] : rows) REQUIRE(table.find(key.second, key.first) == heuristic);
  for (int i = 0; i < 2000; ++i) {
    const auto key = draw();
    REQUIRE(table.find(key.second, key.first).has_value() == rows.contains(key));
  }
  CHECK(audit(table).rows == std::ssize(rows));
  // Sizes are stored in 32 bits, and must not be cut to them.
  CHECK_FALSE(Table(lab_file()).find({1, 32 + (std::int64_t{1} << 32), 512}, lab_setting));

  const std::vector<std::byte> again = import_table(bytes_of(exported(table, export_description)),
                                                    bytes_of(exported(table, export_rows)));
  CHECK(std::ranges::equal(again, table.file()));
}

TEST_CASE("format version 1 is read as the manual lays it out") {
  const std::string description = R"({"id":"v1","profiles":[{"name":"v1","workspace":300}],
      "platform":{"gpu":"G","capability":"sm_90","sm_count":1,"cublaslt":"1.2.3"}})";
  const std::vector<unsigned char> rows{
      1, 0xAC, 2,  1, 0,  3,  1,   // one setting: 300 bytes, e5m2 x e4m3 -> bf16, fast
      3, 64,   16, 0, 16, 64, 16,  // K and N: 64 and 16, 64 and 32, 128 and 16
      1, 3,    1,  1, 8,           // one grid: M = 1, 2, 10
      1, 4,    5,  2, 1,  0,       // one pattern: S = 4 with option 5 twice, then S = 1
      1, 0,    2,                  // each layer's grid
      1, 2};                       // and pattern
  const std::string header =
      "MMAEMUTB\1\0\0\0"s + static_cast<char>(description.size()) + "\0\0\0"s;
  const Table table(
      detail::pack_frame(header + description + std::string(rows.begin(), rows.end())));
  const Setting setting{300, {Format::e5m2, Format::e4m3, Format::bf16, true}};
  CHECK(table.find({2, 16, 64}, setting) == Heuristic{4, 5});
  CHECK(table.find({10, 16, 128}, setting) == Heuristic{1, 0});
  CHECK_FALSE(table.find({3, 16, 64}, setting));
  CHECK_FALSE(table.find({1, 32, 64}, setting));
  CHECK(table.description().preset == "hopper");
  CHECK(table.description().profiles[0].maturity == Maturity::experimental);
}

TEST_CASE("a table that is cut short or has a flipped bit is refused, or reads the same") {
  std::vector<std::byte> file = lab_file();
  const std::string contents = contents_of(file);
  for (std::size_t size = 1; size < file.size(); ++size) {
    REQUIRE_THAT(refusal_of(std::span(file).first(size)), Contains("truncated"));
  }
  for (std::size_t bit = 0; bit < 8 * file.size(); bit += sample_step() | 1) {
    file[bit / 8] ^= std::byte{1} << bit % 8;
    try {
      const Table table(file);
      REQUIRE(contents_of(table.file()) == contents);
    } catch (const InvalidArgumentError& error) {
      REQUIRE_THAT(error.what(), Contains("table"));
    }
    file[bit / 8] ^= std::byte{1} << bit % 8;
  }
  file.push_back({});
  CHECK_THAT(refusal_of(file), Contains("bytes after"));
}

TEST_CASE("other files, newer versions and oversized tables are refused by name") {
  CHECK_THAT(refusal_of({}), Contains("empty"));
  CHECK_THAT(refusal_of(bytes_of(lab_rows)), Contains("not a split-K table"));
  CHECK_THAT(refusal_of(detail::pack_frame(lab_rows)), Contains("zstd file, but not"));

  std::string contents = contents_of(lab_file());
  CHECK_THAT(refusal_of(detail::pack_frame(contents + '\0')), Contains("bytes after its rows"));
  CHECK_THAT(refusal_of(detail::pack_frame(contents.substr(0, contents.size() - 1))),
             Contains("end early"));
  contents[8] = 3;
  CHECK_THAT(refusal_of(detail::pack_frame(contents)),
             Contains("version 3") && Contains("upgrade"));

  // Frames of one raw block: the first claims 2^30 + 1 bytes, and the second has no checksum.
  CHECK_THAT(refusal_of(bytes_of("\x28\xB5\x2F\xFD\xA4\1\0\0\x40\1\0\0\0\0\0\0"s)),
             Contains("limit is 1 GiB"));
  CHECK_THAT(refusal_of(bytes_of("\x28\xB5\x2F\xFD\x20\1\x09\0\0x"s)), Contains("checksum"));
}

TEST_CASE("a few bytes cannot stand for more rows than the limit") {
  std::string rows = "\1\1\0\0\4\1\x88\x27\1\1"s;  // one setting, and 5,000 layers
  for (int layer = 1; layer < 5000; ++layer) rows += "\0\1"s;
  rows += "\1\x88\x27" + std::string(5000, '\1') + "\1\1\0"s;  // one grid of 5,000; one pattern
  for (int list = 0; list < 2; ++list) rows += '\1' + std::string(4999, '\2');
  CHECK_THAT(
      refusal_of(detail::pack_frame(detail::join_contents({lab_description().dump(), rows, 1}))),
      Contains("more than 20000000 rows"));
}

TEST_CASE("rows give the same table however they are saved") {
  const std::string clean = lab_rows;
  const std::string body = clean.substr(clean.find('\n') + 1);
  std::string utf16 = "\xFF\xFE";
  for (const char letter : replaced(clean, ",", "\t")) utf16 += {letter, '\0'};
  const std::vector<std::string> forms{
      "\xEF\xBB\xBF" + replaced(clean, "\n", "\r\n"),
      "Recorded in the lab;;;\n\n" + replaced(clean, ",", ";") + ";;;;\n",
      utf16,
      "# " + replaced(clean, ",", " "),
      replaced(replaced(clean, "e4m3", "\"torch.float8_E4M3fn\""), ",", ", "),
      replaced(replaced(clean, "fp32,1", "float32,TRUE"), ",3,1\n", ",3.0,1.0\n"),
      replaced(clean, "1024,1,0", "1024,1,"),
      replaced(clean, "1024,1,0", "1024,1,9") + "# again\n" + clean,
      "m,n,k,A,B,Out,Fast,Workspace,s,customOption,remark\n" + body,
      ",M,N,K,a,b,out,fast,workspace,S,custom_option" +
          replaced("\n" + body, "\n", "\n0,").substr(0, body.size() + 12),
  };
  for (const std::string& form : forms) {
    INFO(form);
    CHECK(lab_file(lab_description(), form) == lab_file());
  }
}

TEST_CASE("a mistake in the rows is named with its line") {
  const auto [from, to, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"2,32,512", "1,32,512,e4m3,e4m3,fp32,1,1024,3,2\n2,32,512", "lines 2 and 3"},
      {"2,32", "0,32", "line 3 of the rows, column M: '0' is not an integer from 1"},
      {"2,32", "2147483648,32", "column M"},
      {"1024,3,1", "1.05E+06,3,1", "'1.05E+06' is not an integer"},
      {"1024,3,1", "\"1,024\",3,1", "plain digits"},
      {"1024,3,1", "1.000,3,1", "plain digits"},
      {"1024,3,1", "1,024,3,1", "line 2 of the rows has 11 cells"},
      {"1024,3,1", "1024,4097,1", "column S"},
      {"1024,3,1", "1024,-1,1", "stream-K"},
      {"1024,3,1", "1024,3", "column custom_option: the cell is empty"},
      {"2,32", "#N/A,32", "'#N/A'"},
      {"e5m2", "fp32", "line 7 of the rows, column a: an operand is e4m3, e5m2, fp16 or bf16"},
      {"bf16", "tf32", "not tf32"},
      {"fp32,1", "fp32,2", "column fast"},
      {"M,N,K", "9,32,512,e4m3,e4m3,fp32,1,1024,3,1\nM,N,K", "line 1 of the rows comes before"},
      {"2,32", "\"two\nlines\",32", "line 3 of the rows has an open quote"},
      {"fast,", "", "lacks the column fast"},
      {"M,N", "M,M", "repeats the column M"},
      {"M,N,K,a,b,out,fast,workspace,S,custom_option\n", "", "lack the heading"},
      {std::string(lab_rows).substr(45), "", "no rows"},
  }));
  const std::string rows = replaced(lab_rows, from, to);
  CHECK_THAT(refusal([&] { lab_file(lab_description(), rows); }), Contains(cause));
}

TEST_CASE("a mistake in the description is named with its field") {
  const auto [field, value, cause] = GENERATE(table<std::string, json, std::string>({
      {"/id", "../x", "description's id: '../x' must be"},
      {"/id", nullptr, "'id' is missing"},
      {"/envelope", 1, "unknown key 'envelope'"},
      {"/platform/capability", "8.9", "platform.capability: '8.9' is not"},
      {"/platform/capability", "sm_80", "the preset ampere has no scheme serial"},
      {"/platform/capability", "sm_130", "'preset' is missing"},
      {"/platform/cublaslt", "12.9", "not a version"},
      {"/platform/sm_count", "8", "sm_count: it must be an integer"},
      {"/preset", "block=4,term=9,result=9,chunk=32", "not a built-in"},
      {"/preset", "hopper", "verified[0].splits[0]: the preset hopper has no scheme serial"},
      {"/profiles", json::array(), "at least one profile"},
      {"/profiles/0/workspace", 0.5, "profiles[0].workspace"},
      {"/profiles/0/workspace", UINT64_MAX, "profiles[0].workspace"},
      {"/profiles/0/maturity", "custom", "validated or experimental"},
      {"/profiles/1", {{"name", "LAB"}, {"workspace", 0}}, "given twice"},
      {"/schemes", {{"01", "serial"}, {"other", "serial"}}, "must be a customOption"},
      {"/envelopes/0/k_grid/1", 512, "k_grid[1]: it must be an integer from 513"},
      {"/envelopes/0/bounds/0/above", {1, 2}, "for each K"},
      {"/verified/0/splits/0", "auto", "S above 1"},
      {"/provenance", {{"date", 1}}, "provenance.date: it must be a string"},
  }));
  json description = lab_description();
  description[json::json_pointer(field)] = value;
  CHECK_THAT(refusal([&] { lab_file(description); }), Contains(cause));
}

TEST_CASE("a description that is not JSON is refused with the place") {
  const auto refusal_for = [](const std::string& text) {
    return refusal([&] { import_table(bytes_of(text), bytes_of(lab_rows)); });
  };
  CHECK_THAT(refusal_for("{\n\"id\": 1,}"), Contains("not valid JSON") && Contains("line 2"));
  CHECK_THAT(refusal_for(std::string(50'000, '[') + std::string(50'000, ']')),
             Contains("must be an object"));
  CHECK_THAT(refusal_for(std::string(200'000, '[')), Contains("100,000 values"));
  CHECK_THAT(refusal_for(R"({"id": {"id": 1}, "platform": 1, "id": 2})"), Contains("'id' twice"));
  CHECK_THAT(refusal_for(std::string(max_description_bytes + 1, ' ')), Contains("16 MiB"));
}

TEST_CASE("an audit finds rows that contradict their table") {
  const TableAudit sound = audit(Table(lab_file()));
  CHECK(std::tie(sound.rows, sound.split_rows, sound.unverified_split_rows) == std::tuple(6, 5, 2));
  CHECK(sound.problems.empty());
  const TableAudit result = audit(Table(lab_file(
      lab_description(),
      lab_rows + "32,32,512,e4m3,e4m3,fp32,1,1024,2,0\n1,16,512,e4m3,e4m3,fp32,1,0,2,0\n"s)));
  REQUIRE(result.problems.size() == 2);
  CHECK_THAT(result.problems[0], Contains("without workspace"));
  CHECK_THAT(result.problems[1], Contains("32 x 32 x 512") && Contains("bound of 1000"));
}
