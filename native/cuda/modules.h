// The binaries of the modules that kernels come from, for tying PC samples to source.
#pragma once

#include <cupti.h>

#include <string>

#include "core/boundary.h"

namespace gp::cuda::modules {

// Only the address is kept.
void loaded(const CUpti_ModuleResourceData& module);
void unloading(const CUpti_ModuleResourceData& module);
void forget_loaded();

// Copies the binary that has this checksum, if it is known, and returns its key.
gp_text keep(uint64_t checksum);
bool save(const std::string& key, const std::string& path);

}  // namespace gp::cuda::modules
