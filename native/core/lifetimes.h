// State that exists once in a process, or once in a thread.
#pragma once

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <utility>

namespace gp {

// A process's state is never destroyed: vendor threads call in while the process exits.

// A forked child starts with a new T. It abandons the parent's, whose locks may be held by
// threads that the child does not have.
template <class T>
T& per_process() {
  static std::atomic<T*> instance = [] {
    pthread_atfork(nullptr, nullptr, [] { instance = new T; });
    return new T;
  }();
  return *instance.load(std::memory_order_relaxed);
}

// A forked child keeps the parent's T. T::mutex is held across the fork, so no other lock may be
// taken while it is held.
template <class T>
T& inherited() {
  static T* instance = [] {
    auto unlock = [] { inherited<T>().mutex.unlock(); };
    pthread_atfork([] { inherited<T>().mutex.lock(); }, unlock, unlock);
    return new T;
  }();
  return *instance;
}

// Unlike a thread_local object, this may be used while the thread exits, as vendor code does from
// its own exit handlers. It is also quicker in a process that has opened many libraries.
// A forked child starts with a new T.
template <class T>
T& per_thread() {
  static const pthread_key_t key = [] {
    pthread_key_t created;
    pthread_key_create(&created, [](void* instance) { delete static_cast<T*>(instance); });
    pthread_atfork(nullptr, nullptr, [] { pthread_setspecific(key, nullptr); });
    return created;
  }();
  if (void* instance = pthread_getspecific(key)) return *static_cast<T*>(instance);
  T* instance = new T;
  pthread_setspecific(key, instance);
  return *instance;
}

using Lock = std::lock_guard<std::mutex>;

}  // namespace gp
