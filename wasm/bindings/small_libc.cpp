// The linker sends two functions here, whose usual forms bring in 128-bit floats. The JSON library
// calls both, and prints only integers with the second.
#include <fast_float/fast_float.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

/// Emscripten's, with no floats.
int vfiprintf(std::FILE* file, const char* format, std::va_list arguments);

/// It gets only what has been found to be a JSON number.
double __wrap_strtod(const char* text, const char** end) {
  double value = 0;
  *end = fast_float::from_chars(text, text + std::strlen(text), value).ptr;
  return value;
}

int __wrap_vfprintf(std::FILE* file, const char* format, std::va_list arguments) {
  return vfiprintf(file, format, arguments);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
