// One thread's way from a slot of a request to its tensors, and the memory that it reuses.
#pragma once

#include "io/source.h"
#include "ops/edits.h"

namespace hvd {

class Renderer {
 public:
  // Opens the slot's inputs, or else the first slot of those `given`, and makes the draws.
  Status prepare(const Request& request, int64_t slot, const Inputs* given) noexcept;
  // Writes what was prepared: a dense tensor for each of `shapes()`.
  Status render(uint8_t* const* outputs, Stores stores = Stores::kCached) noexcept;
  // Both, into the slot's row of the request's own outputs.
  Status fill(const Request& request, int64_t slot) noexcept;

  const std::vector<Shape>& shapes() const { return shapes_; }
  Size source_size() const { return sources_[0].size(); }

 private:
  // Returns the sample's stamp.
  uint64_t find_sources(const Inputs* inputs, int count, int64_t slot);
  Status open_and_draw(const Request& request, int64_t slot);
  void start_generators(const Request& request, int64_t slot, Generators& generators) const;
  void shed_memory();
  void render_views(uint8_t* const* outputs, Stores stores);

  Source sources_[kMaxInputs];
  Generators generators_, repeated_;
  std::vector<View> views_;
  std::vector<Shape> shapes_;
  std::vector<uint8_t*> outputs_;
  size_t pixels_ = 0, most_pixels_ = 0;  // in any image of this sample; of all whose memory is held
  Resizer resizer_;
  Scratch scratch_;
};

}  // namespace hvd
