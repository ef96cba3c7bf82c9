// Redirects the calls that a loaded library makes to a function which the loader found for it.
#pragma once

#include <string>

namespace gp {

// In each library whose file name starts with `prefix`. Returns how many of them import it.
int redirect_imports(const std::string& prefix, const char* symbol, void* function);

}  // namespace gp
