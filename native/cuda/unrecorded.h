// Tells of the device work for which there is no record, from the calls that prepare it.
#pragma once

#include <cupti.h>

#include <string_view>

namespace gp::cuda::unrecorded {

bool may_prepare(std::string_view function);

// At the exit of such a call that succeeded.
void note_if_prepared(std::string_view function, CUpti_CallbackId id,
                      const CUpti_CallbackData& call);

}  // namespace gp::cuda::unrecorded
