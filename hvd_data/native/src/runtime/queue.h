// Hands out the slots of requests, oldest first, to threads that Python lends.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "runtime/renderer.h"

namespace hvd {

class Queue {
 public:
  // An urgent request goes before all others.
  void submit(Request& request, bool is_urgent);
  // Fills slots until one needs Python, which then owes it a `finish`, or until `stop`.
  Status work(Renderer& renderer, Request*& request, int64_t& slot);
  void finish(Request& request, int64_t slot);
  // Whether nothing works on the request any more.
  bool wait(const Request& request, int milliseconds);
  // Drops the slots that no thread has started.
  void cancel(Request& request);
  // Ends the `work` of the next thread that is free.
  void dismiss_one();
  void stop();

 private:
  void count_off(Request& request, int64_t slots);

  std::mutex mutex_;
  std::condition_variable submitted_, finished_;
  std::deque<Request*> requests_;
  int dismissals_ = 0;
  bool stopped_ = false;
};

}  // namespace hvd
