// One thread's way from a slot of a request to its tensors, and the memory that it reuses.
#pragma once

#include "io/source.h"
#include "ops/edits.h"

namespace hvd {

class Renderer {
 public:
  // Opens the slot's files, or takes the `given` pixels, and makes the draws.
  Status prepare(const Request& request, int64_t slot, const GivenPixels* given) noexcept;
  // Writes what was prepared: a contiguous tensor for each of `shapes()`.
  Status render(uint8_t* const* outputs) noexcept;
  // Both, into the slot of the request's own outputs.
  Status fill(const Request& request, int64_t slot) noexcept;

  const std::vector<Shape>& shapes() const { return shapes_; }
  Size source_size() const { return sources_[0].size(); }

 private:
  bool open_sources(const Request& request, int64_t slot);
  bool draw_views(const Request& request, uint32_t seed);
  void render_views(uint8_t* const* outputs);

  Source sources_[kMaxSources];
  Generator generator_;
  std::vector<View> views_;
  std::vector<Shape> shapes_;
  std::vector<uint8_t*> outputs_;
  Resizer resizer_;
  Scratch scratch_;
};

}  // namespace hvd
