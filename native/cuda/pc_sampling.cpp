#include "cuda/pc_sampling.h"

#include "core/host.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "cuda/libraries.h"

namespace gp::cuda {

// CUPTI deadlocks if a sampler is stopped while another thread launches.
std::unique_ptr<Launches::Hold> PcSampling::hold_launches() {
  if (Lock lock(mutex_); !running_ && samplers_.empty()) return nullptr;
  return std::make_unique<Launches::Hold>(launches_, Launches::kAsLongAsItTakes, 60);
}

void PcSampling::serve(const Demand& demand) {
  auto hold = hold_launches();
  OwnCalls own;
  Lock lock(mutex_);
  running_ = demand.samples();
  cycles_ = demand.pc_interval;
  run_samplers();
  if (cycles_ != 0) return;
  for (auto& [context, sampler] : samplers_) {
    CurrentContext current(context);
    sampler.reset();
  }
  samplers_.clear();
  latest_ = nullptr;
}

void PcSampling::collect() {
  auto hold = hold_launches();
  OwnCalls own;
  Lock lock(mutex_);
  run_samplers();
}

void PcSampling::collect_before_unload() {
  OwnCalls own;
  Lock lock(mutex_);
  for (auto& [context, sampler] : samplers_) {
    if (sampler) sampler->set_running(running_);
  }
}

void PcSampling::run_samplers() {
  for (auto& [context, sampler] : samplers_) {
    // A timer's thread has no context of its own.
    CurrentContext current(context);
    if (sampler) sampler->set_running(running_);
  }
}

bool PcSampling::has_samplers() {
  Lock lock(mutex_);
  return !samplers_.empty();
}

void PcSampling::forget(CUcontext context) {
  OwnCalls own;
  Lock lock(mutex_);
  samplers_.erase(context);
  latest_ = nullptr;
}

void PcSampling::add(CUcontext context) {
  OwnCalls own;
  Lock lock(mutex_);
  if (!context || !running_) return;
  if (auto [entry, is_new] = samplers_.try_emplace(context); is_new) {
    const int64_t since_ns = now();
    try {
      // Work that was queued before the session must not be sampled.
      GP_CU(cuCtxSynchronize);
      entry->second.emplace(context, cycles_).set_running(true);
    } catch (const std::exception& error) {
      entry->second.reset();
      note(explain_profiling_error("PC samples", error));
    }
    emit(gp_call{since_ns, now(), 0, intern("starting the PC sampler"), 0, thread_id(),
                 GP_OWN_TIME});
  }
  latest_ = context;
}

}  // namespace gp::cuda
