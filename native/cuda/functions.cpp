#include "cuda/functions.h"

#include "core/hot.h"
#include "core/text.h"
#include "cuda/libraries.h"
#include "cuda/unrecorded.h"

namespace gp::cuda {
namespace {

// A runtime call that launches does so through a driver call, which alone has the part. Of the
// runtime's waits, CUPTI reports no driver call for cudaDeviceSynchronize.
Part part_of(std::string_view name) {
  if (name == "cuGraphLaunch") return Part::kGraphLaunch;
  if (name == "cuGraphUpload") return Part::kGraphUpload;
  if (starts_with(name, "cuLaunch") && name != "cuLaunchHostFunc") return Part::kKernelLaunch;
  if (starts_with(name, "cuMemcpy") || starts_with(name, "cuMemset")) return Part::kTransfer;
  if (starts_with(name, "cuStreamBeginCapture")) return Part::kBeginCapture;
  if (starts_with(name, "cuStreamEndCapture")) return Part::kEndCapture;
  if (name == "cudaDeviceSynchronize") return Part::kWait;
  if (!starts_with(name, "cuda") && contains(name, "Synchronize")) return Part::kWait;
  return unrecorded::may_prepare(name) ? Part::kPreparesUnrecorded : Part::kOther;
}

std::vector<Function> list_functions(CUpti_CallbackDomain domain) {
  std::vector<Function> list;
  for (CUpti_CallbackId id = 1; id < kMostIds; ++id) {
    const char* symbol = nullptr;
    if (GP_TRY_CUPTI(cuptiGetCallbackName, domain, id, &symbol) != CUPTI_SUCCESS || !symbol)
      continue;
    std::string_view name(symbol);
    name = name.substr(0, name.find('_'));
    if (!starts_with(name, "cu")) continue;
    list.resize(id + 1);
    list[id] = {std::string(name), intern(name), part_of(name)};
  }
  // Asking past the last id leaves an error that another user of CUPTI could take for its own.
  GP_TRY_CUPTI(cuptiGetLastError);
  return list;
}

}  // namespace

GP_HOT const std::vector<Function>& functions(CUpti_CallbackDomain domain) {
  static const auto* driver_api = new auto(list_functions(CUPTI_CB_DOMAIN_DRIVER_API));
  static const auto* runtime_api = new auto(list_functions(CUPTI_CB_DOMAIN_RUNTIME_API));
  return domain == CUPTI_CB_DOMAIN_DRIVER_API ? *driver_api : *runtime_api;
}

}  // namespace gp::cuda
