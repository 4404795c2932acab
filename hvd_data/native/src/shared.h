// Declarations that Python needs too are written once, inside HVD_SHARED. The library carries their
// text, from which native/declarations.py makes its ctypes structures. That reader knows
// `enum class`, and structs of numbers, enums, earlier structs, arrays and pointers.
#pragma once

#include <cstdint>

#define HVD_SHARED(text, ...) \
  __VA_ARGS__                 \
  inline constexpr char text[] = #__VA_ARGS__

namespace hvd {

// Raise it, here and in native/core.py, whenever an older library would no longer do.
constexpr int kInterfaceVersion = 9;

}  // namespace hvd
