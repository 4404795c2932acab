#include "runtime/queue.h"

namespace hvd {

void Queue::submit(Request& request, bool is_urgent) {
  const std::lock_guard lock(mutex_);
  request.started = 0;
  request.unfinished = request.count;
  if (request.count) requests_.insert(is_urgent ? requests_.begin() : requests_.end(), &request);
  submitted_.notify_all();
}

Status Queue::work(Renderer& renderer, Request*& request, int64_t& slot) {
  for (std::unique_lock lock(mutex_);;) {
    submitted_.wait(lock, [this] { return stopped_ || dismissals_ || !requests_.empty(); });
    if (stopped_ || dismissals_) {
      dismissals_ -= !stopped_;
      return Status::kStopped;
    }
    request = requests_.front();
    slot = request->started++;
    if (request->started == request->count) requests_.pop_front();
    request->busy[slot] = true;
    lock.unlock();
    if (const Status status = renderer.fill(*request, slot); status != Status::kDone) return status;
    lock.lock();
    request->busy[slot] = false;
    count_off(*request, 1);
  }
}

void Queue::finish(Request& request, int64_t slot) {
  const std::lock_guard lock(mutex_);
  request.busy[slot] = false;
  count_off(request, 1);
}

bool Queue::wait(const Request& request, int milliseconds) {
  std::unique_lock lock(mutex_);
  const auto is_finished = [&] { return request.unfinished == 0; };
  if (milliseconds == 0) return is_finished();
  return finished_.wait_for(lock, std::chrono::milliseconds(milliseconds), is_finished);
}

void Queue::cancel(Request& request) {
  const std::lock_guard lock(mutex_);
  requests_.erase(std::remove(requests_.begin(), requests_.end(), &request), requests_.end());
  count_off(request, request.count - request.started);
  request.started = request.count;
}

void Queue::dismiss_one() {
  const std::lock_guard lock(mutex_);
  ++dismissals_;
  submitted_.notify_all();
}

void Queue::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  submitted_.notify_all();
}

void Queue::count_off(Request& request, int64_t slots) {
  request.unfinished -= slots;
  if (request.unfinished == 0) finished_.notify_all();
}

}  // namespace hvd
