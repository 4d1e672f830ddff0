#include "bindings/arguments.h"

NB_MODULE(_native, module) {
  using namespace mmaemu::python;
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const mmaemu::Error& error) {
      const nb::object exception = to_python(error);
      PyErr_SetObject(exception.type().ptr(), exception.ptr());
    }
  });
  module.attr("version") = std::string(mmaemu::version());
  bind_attention(module);
  bind_platforms(module);
  bind_product(module);
  bind_tensors(module);
  bind_torch_ops(module);
}
