// Spreads a plan's tasks over the host's threads and memory.
#pragma once

#include <algorithm>
#include <atomic>

#include "core/kernels.h"

namespace ctr {

class TaskQueue {
 public:
  explicit TaskQueue(int64_t tasks) : tasks_(tasks) {}
  int64_t next() {
    const int64_t task = taken_.fetch_add(1, std::memory_order_relaxed);
    return task < tasks_ ? task : -1;
  }

 private:
  const int64_t tasks_;
  std::atomic<int64_t> taken_{0};
};

template <class T>
T* allocate(Host& host, int64_t count) {
  const auto start = reinterpret_cast<intptr_t>(host.allocate(count * sizeof(T) + kAlignment));
  return reinterpret_cast<T*>(padded(start, kAlignment));
}

template <class T>
T* allocate_zeros(Host& host, int64_t count) {
  T* memory = allocate<T>(host, count);
  std::fill_n(memory, count, T{});
  return memory;
}

inline int worker_count(const Plan& plan, const Host& host) {
  return static_cast<int>(smaller(plan.tasks, host.threads()));
}

// Calls work(worker, workspace) for each worker.
template <class Work>
void run_workers(const Plan& plan, int workers, Host& host, const Work& work) {
  if (workers == 0) return;
  char* workspaces = allocate<char>(host, workers * plan.workspace_bytes);
  auto job = [&](size_t worker) { work(worker, workspaces + worker * plan.workspace_bytes); };
  if (workers == 1) return job(0);
  host.run(
      workers, [](void* context, size_t i) { (*static_cast<decltype(job)*>(context))(i); }, &job);
}

// Calls work(queue, workspace) for each worker, with one queue of the plan's tasks.
template <class Work>
void run_tasks(const Plan& plan, Host& host, const Work& work) {
  TaskQueue queue(plan.tasks);
  run_workers(plan, worker_count(plan, host), host,
              [&](size_t, void* workspace) { work(queue, workspace); });
}

// Calls work(first, last, workspace) on runs of [0, count) that are each worth a thread's waking.
template <class Work>
void in_runs(int64_t count, int64_t items_each, size_t workspace_bytes, Host& host,
             const Work& work) {
  const int64_t run = ceil_div(8192, larger(items_each, 1));
  const Plan plan{ceil_div(count, run), static_cast<size_t>(padded(workspace_bytes, kAlignment))};
  run_tasks(plan, host, [&](TaskQueue& queue, void* workspace) {
    for (int64_t task = queue.next(); task >= 0; task = queue.next()) {
      work(task * run, smaller((task + 1) * run, count), workspace);
    }
  });
}

}  // namespace ctr
