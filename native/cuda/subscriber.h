// CUPTI's one subscription, through which calls are recorded on the threads that make them.
#pragma once

#include <cupti.h>

#include <array>
#include <utility>

#include "core/backend.h"
#include "cuda/functions.h"
#include "cuda/launches.h"
#include "cuda/pc_sampling.h"
#include "cuda/replay.h"
#include "cuda/standstill.h"
#include "cuda/traced_graphs.h"

namespace gp::cuda {

class Subscriber {
 public:
  // Throws a CuptiError, having changed nothing, if another tool has the subscription.
  void subscribe();
  void unsubscribe();
  // Unsubscribes and takes CUPTI out of the driver, so that launches cost what they did before.
  void finalize();

  void report(const Demand& demand);
  void serve_modules(const Demand& demand);

  Launches launches;
  TracedGraphs graphs;
  Replay replay{launches};
  PcSampling sampling{launches};

 private:
  static void CUPTIAPI on_callback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                   const void* data);
  void on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& call);
  void on_resource(CUpti_CallbackId id, const CUpti_ResourceData& resource);
  void unsubscribe_now();
  void finalize_now();
  void report_modules(bool on);
  std::atomic<bool>& is_wanted(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    return wanted_[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id];
  }

  Standstill standstill_;
  std::mutex subscribing_;
  CUpti_SubscriberHandle handle_ = nullptr;
  std::array<std::array<std::atomic<bool>, kMostIds>, std::size(kApiDomains)> wanted_{};
  bool reports_modules_ = false, has_sampled_ = false;
  std::atomic<int32_t> finalizing_thread_{0};
  const int64_t correlation_base_ = correlation_base("cuda");
};

}  // namespace gp::cuda
