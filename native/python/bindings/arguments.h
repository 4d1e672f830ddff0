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

/// The address, the format, the rows and the columns, and their strides in elements.
using View =
    std::tuple<std::uintptr_t, std::string, std::int64_t, std::int64_t, std::int64_t, std::int64_t>;

void* pointer_to(std::uintptr_t address);
Matrix to_matrix(const View& view);
/// For a row-major view, whose format may be "fp64".
Tensor to_tensor(const View& view, const std::string& label);
/// The keys are those of the struct's fields. Strict where C++ forgives, and with the environment.
GemmOptions to_options(const nb::dict& given);
/// The one further key: A is made sparse first.
bool prunes(const nb::dict& given);

/// A copy, in the array that allocate(format, rows, columns) gives with its address.
nb::object to_array(const Matrix& matrix, const nb::callable& allocate);
nb::object to_python(const detail::Json& json);
/// Each is its name, its message, and whether it is due at every use.
nb::list to_python(const std::vector<Warning>& warnings);
/// The exception of libmmaemu.errors, which is of the class `name` if one is given.
nb::object to_python(const Error& error, std::string_view name = {});

/// Runs work(options) without the GIL. A signal's handler that raises stops it.
void run_interruptibly(const std::string& backend, std::optional<int> threads,
                       const std::function<void(const RunOptions&)>& work);

void bind_platforms(nb::module_& module);
void bind_product(nb::module_& module);
void bind_tensors(nb::module_& module);

}  // namespace mmaemu::python
