#include "core/text.h"

#include <cxxabi.h>

#include <array>
#include <cstdlib>
#include <deque>
#include <memory>
#include <unordered_map>

#include "core/lifetimes.h"

namespace gp {
namespace {

struct Strings {
  std::mutex mutex;
  std::deque<std::string> values{""};  // A deque never moves its items, so views stay valid.
  std::unordered_map<std::string_view, gp_text> ids{{"", 0}};
};

struct ReadableNames {
  std::unordered_map<gp_text, gp_text> by_raw_name;
};

}  // namespace

gp_text intern(std::string_view text) {
  thread_local std::array<std::pair<std::string_view, gp_text>, 128> recent;
  auto& slot = recent[std::hash<std::string_view>{}(text) % recent.size()];
  if (slot.first == text) return slot.second;

  auto& strings = inherited<Strings>();
  Lock lock(strings.mutex);
  auto found = strings.ids.find(text);
  if (found == strings.ids.end()) {
    auto id = static_cast<gp_text>(strings.values.size());
    found = strings.ids.emplace(strings.values.emplace_back(text), id).first;
  }
  slot = *found;
  return found->second;
}

const char* text_value(gp_text id) {
  auto& strings = inherited<Strings>();
  Lock lock(strings.mutex);
  return id < strings.values.size() ? strings.values[id].c_str() : "";
}

std::string demangle(const char* symbol) {
  // Without this check a kernel named "f" would be read as the type float.
  if (!starts_with(symbol, "_Z")) return symbol;
  std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  return readable ? readable.get() : symbol;
}

gp_text readable_name(std::string_view kernel) {
  constexpr std::string_view kType = "typeinfo name for ";
  gp_text raw = intern(kernel);
  if (!starts_with(kernel, "_Z") && !starts_with(kernel, kType)) return raw;
  gp_text& known = per_thread<ReadableNames>().by_raw_name[raw];
  if (known == 0) {
    std::string name = demangle(text_value(raw));
    known = intern(starts_with(name, kType) ? name.substr(kType.size()) : name);
  }
  return known;
}

std::vector<std::string> split_lines(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    size_t end = std::min(text.find('\n'), text.size());
    if (end > 0) lines.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

std::set<std::string> split_list(const char* list) {
  auto lines = split_lines(list ? list : "");
  return {lines.begin(), lines.end()};
}

}  // namespace gp
