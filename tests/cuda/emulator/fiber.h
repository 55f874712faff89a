// A stack to switch to, for emulator.cpp. The tests switch some tens of millions of times, which
// is too many for threads, or for swapcontext and its system call.
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <memory>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#endif

// The sanitizer would take each jump for the end of a stack, and spend its time clearing up.
#define CTR_SWITCHES_STACKS __attribute__((noinline, no_sanitize("address", "undefined")))

namespace ctr::emulator {

class Fiber {
 public:
  // `body` must never return.
  explicit Fiber(void (*body)()) : body_(body) {
    getcontext(&entry_);
    entry_.uc_stack = {.ss_sp = stack_.get(), .ss_flags = 0, .ss_size = kStackBytes};
    makecontext(&entry_, enter, 0);
  }

  // Runs the fiber until it calls suspend().
  CTR_SWITCHES_STACKS void resume() {
    running_ = this;
    __sanitizer_start_switch_fiber(&caller_frames_, stack_.get(), kStackBytes);
    if (!__builtin_setjmp(caller_)) {
      if (!started_) setcontext(&entry_);
      jump(place_);
    }
    __sanitizer_finish_switch_fiber(caller_frames_, nullptr, nullptr);
  }

  CTR_SWITCHES_STACKS static void suspend() {
    __sanitizer_start_switch_fiber(&running_->frames_, caller_stack_, caller_bytes_);
    if (!__builtin_setjmp(running_->place_)) jump(caller_);
    __sanitizer_finish_switch_fiber(running_->frames_, &caller_stack_, &caller_bytes_);
  }

 private:
  static constexpr size_t kStackBytes = 128 * 1024;

  CTR_SWITCHES_STACKS static void jump(void** place) { __builtin_longjmp(place, 1); }

  static void enter() {
    __sanitizer_finish_switch_fiber(nullptr, &caller_stack_, &caller_bytes_);
    running_->started_ = true;
    running_->body_();
  }

  static inline Fiber* running_;
  static inline void* caller_[5];
  static inline void* caller_frames_;
  static inline const void* caller_stack_;
  static inline size_t caller_bytes_;

  void (*const body_)();
  const std::unique_ptr<char[]> stack_{new char[kStackBytes]};
  ucontext_t entry_;
  bool started_ = false;
  void* place_[5];
  void* frames_ = nullptr;
};

}  // namespace ctr::emulator
