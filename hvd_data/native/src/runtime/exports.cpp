// The functions that native/core.py calls through ctypes, which releases the GIL around each.
#include <sys/mman.h>

#include "cpu.h"
#include "io/file.h"
#include "runtime/queue.h"

using namespace hvd;

#pragma GCC visibility push(default)
extern "C" {

int hvd_interface_version() { return kInterfaceVersion; }
const char* hvd_program_declarations() { return kProgramDeclarations; }
const char* hvd_request_declarations() { return kRequestDeclarations; }
int hvd_has_libjpeg() { return decode_with_libjpeg != nullptr; }
void hvd_use_libjpeg(decltype(decode_with_libjpeg) decode) { decode_with_libjpeg = decode; }
// The mapping is never let go, since threads may still be decoding at exit.
void hvd_keep_seek_tables_in(int descriptor, int64_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory != MAP_FAILED) seek_store = SeekStore(static_cast<uint8_t*>(memory), size);
}
bool hvd_is_known_sound(const uint8_t* file, int64_t size) {
  return seek_store.knows(hash_of({file, static_cast<size_t>(size)}));
}
void hvd_note_as_sound(const uint8_t* file, int64_t size) {
  const ContentHash hash = hash_of({file, static_cast<size_t>(size)});
  if (!seek_store.knows(hash)) seek_store.add(hash, nullptr, 0);
}
// Each byte's entry of the table, into every `step`-th place.
void hvd_widen(const uint8_t* __restrict from, int64_t count, const uint32_t* __restrict table,
               uint32_t* __restrict to, int64_t step) {
#pragma GCC unroll 8
  for (int64_t i = 0; i < count; ++i) to[i * step] = table[from[i]];
}
int hvd_vector_bits() { return use_avx512 ? 512 : use_avx2 ? 256 : 0; }
void hvd_limit_vectors(int bits) { limit_vectors(bits); }
double hvd_time_first_byte(const char* path, int64_t offset, int64_t* size) {
  return time_first_byte(path, offset, *size);
}

Renderer* hvd_renderer_new() { return new (std::nothrow) Renderer; }
void hvd_renderer_free(Renderer* renderer) { delete renderer; }

// `shapes` gets the source's, then each output's.
Status hvd_prepare(Renderer* renderer, const Request* request, int64_t slot, const Inputs* given,
                   Shape* shapes) {
  const Status status = renderer->prepare(*request, slot, given);
  if (status == Status::kDone) {
    shapes[0] = {renderer->source_size().height, renderer->source_size().width};
    std::copy(renderer->shapes().begin(), renderer->shapes().end(), shapes + 1);
  }
  return status;
}

Status hvd_render(Renderer* renderer, uint8_t* const* outputs) { return renderer->render(outputs); }

Queue* hvd_queue_new() { return new (std::nothrow) Queue; }
void hvd_queue_free(Queue* queue) { delete queue; }
void hvd_submit(Queue* queue, Request* request, bool is_urgent) {
  queue->submit(*request, is_urgent);
}
Status hvd_work(Queue* queue, Renderer* renderer, Request** request, int64_t* slot) {
  return queue->work(*renderer, *request, *slot);
}
void hvd_finish(Queue* queue, Request* request, int64_t slot) { queue->finish(*request, slot); }
int hvd_wait(Queue* queue, const Request* request, int milliseconds) {
  return queue->wait(*request, milliseconds);
}
void hvd_cancel(Queue* queue, Request* request) { queue->cancel(*request); }
void hvd_dismiss_one(Queue* queue) { queue->dismiss_one(); }
void hvd_stop(Queue* queue) { queue->stop(); }
}
#pragma GCC visibility pop
