// What crosses from Python. Arrays cross as addresses, since neither DLPack nor the buffer protocol
// carries ml_dtypes' formats. The package keeps them alive, and _native.pyi has the types.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "mmaemu/mmaemu.h"
#include "report/json.h"

namespace mmaemu::python {

namespace nb = nanobind;

/// The address, the elements' type, and the shape with its strides in elements, of up to two axes.
using View =
    std::tuple<std::uintptr_t, std::string, std::vector<std::int64_t>, std::vector<std::int64_t>>;

void* pointer_to(std::uintptr_t address);
/// An address of 0 gives an outline.
Tensor to_tensor(const View& view, const std::string& label);
/// For a type that is a format.
Matrix to_matrix(const View& view);
/// `arrays` are the views or numbers that _call.py collects, by their labels. Both have the names
/// of the table of options, where it has a row. Strict where C++ forgives.
detail::Request to_request(const nb::dict& arrays, const nb::dict& options);
detail::Request in_environment(detail::Request request);
inline Execution execution_of(const detail::Request& request) {
  return {.backend = request.backend, .threads = request.threads, .device = request.device};
}
/// Calls that function of _machine.py.
template <class Result, class... Given>
Result ask_machine(const char* function, Given... given) {
  return nb::cast<Result>(nb::module_::import_("libmmaemu._machine").attr(function)(given...));
}
/// For a call with no tensor on a GPU.
inline int current_gpu() { return ask_machine<int>("current_gpu"); }
/// Python's options are already in snake_case.
std::string as_keyword(std::string_view option);

/// A copy, in the array that allocate(format, rows, columns) gives with its address.
nb::object to_array(const Matrix& matrix, const nb::callable& allocate);
nb::object to_python(const detail::Json& json);
/// Each is its name, its message, and whether it is due at every use.
nb::list to_python(const std::vector<Warning>& warnings);
/// The exception of libmmaemu.errors, which is of the class `name` if one is given.
nb::object to_python(const Error& error, std::string_view name = {});

/// Runs work(options) without the GIL. A signal's handler that raises stops it.
void run_interruptibly(Execution execution, const std::function<void(const RunOptions&)>& work);

/// The same for work that takes no options.
template <class Work>
auto interruptibly(Work work) {
  decltype(work()) result;
  run_interruptibly({"auto", 1}, [&](const RunOptions&) { result = work(); });
  return result;
}

void bind_attention(nb::module_& module);
void bind_platforms(nb::module_& module);
void bind_product(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_torch_ops(nb::module_& module);

}  // namespace mmaemu::python
