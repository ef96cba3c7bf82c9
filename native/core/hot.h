// Marks what runs at every launch. The linker keeps such code together, on few pages.
#pragma once

#define GP_HOT __attribute__((hot))
