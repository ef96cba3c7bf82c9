// What the stand-in runtime hands to the stand-in SDK, in place of the real dispatch tables.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

struct Table {
  void (*call)(const char* name, void* first_argument, int stream, const std::function<void()>&);
  void (*dispatch)(const char* symbol, int gpu, uint32_t threads);
  void (*copy)(uint32_t direction, size_t bytes);
  void (*marker)(int operation, const char* message, uint64_t range);
};
