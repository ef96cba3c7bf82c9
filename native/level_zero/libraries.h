// The Level Zero loader and PTI, and checked calls into them.
#pragma once

#include <string>

#include "core/library.h"
#include "level_zero/vendor.h"

namespace gp::level_zero {

// These open the library at their first use, or throw with the reason and the fix.
const Library& loader();
const Library& pti_library();

// Whether this process has loaded Level Zero, or a runtime that would start it.
bool runtime_loaded();
// Throws in a child of a process that had started Level Zero, whose threads the child lacks.
void refuse_if_forked();

// The copy of PTI to open. Without a choice, pti_path() is the copy in the process, or "".
void prefer_pti(const std::string& path);
std::string pti_path();

// Starts PTI, and throws unless it can begin to trace in a running process.
void require_usable_pti();

void check_ze(Result result, const char* function);
void check_pti(Result result, const char* function);

}  // namespace gp::level_zero

#define GP_FUNCTION_IN(library, space, function)                                  \
  ([] {                                                                           \
    static auto* found = library().require<decltype(space::function)>(#function); \
    return found;                                                                 \
  }())
#define GP_TRY_ZE(function, ...) GP_FUNCTION_IN(loader, ze, function)(__VA_ARGS__)
#define GP_TRY_PTI(function, ...) GP_FUNCTION_IN(pti_library, pti, function)(__VA_ARGS__)
#define GP_ZE(function, ...) check_ze(GP_TRY_ZE(function, __VA_ARGS__), #function)
#define GP_PTI(function, ...) check_pti(GP_TRY_PTI(function, __VA_ARGS__), #function)
