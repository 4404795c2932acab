// Hands out the slots of requests, oldest first, to threads that Python lends.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "runtime/renderer.h"

namespace hvd {

class Queue {
 public:
  void submit(Request& request);
  // Fills slots until one needs Python, which then owes it a `finish`, or until `stop`.
  Status work(Renderer& renderer, Request*& request, int64_t& slot);
  void finish(Request& request);
  // Whether nothing works on the request any more.
  bool wait(const Request& request, int milliseconds);
  // Drops the slots that no thread has started.
  void cancel(Request& request);
  void stop();

 private:
  void count_off(Request& request, int64_t slots);

  std::mutex mutex_;
  std::condition_variable submitted_, finished_;
  std::deque<Request*> requests_;
  bool stopped_ = false;
};

}  // namespace hvd
