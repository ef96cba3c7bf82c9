// The string table. Records hold ids, so each distinct name is stored once.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/boundary.h"

namespace gp {

// Takes no lock for a string that this thread has interned lately.
gp_text intern(std::string_view text);
const char* text_value(gp_text id);

// The readable form of a C++ symbol. Any other name comes back as it is.
std::string demangle(const char* symbol);

// The same, interned and remembered. SYCL names a kernel after a type, which this leaves bare.
gp_text readable_name(std::string_view kernel);

// The items of a list in which each is followed by "\n".
std::set<std::string> split_list(const char* list);

// The same, in order and with repeats.
std::vector<std::string> split_lines(std::string_view text);

inline bool starts_with(std::string_view text, std::string_view prefix) {
  return text.substr(0, prefix.size()) == prefix;
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace gp
