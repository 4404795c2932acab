#include "runtime/renderer.h"

namespace hvd {
namespace {

constexpr size_t kModestPixels = 4 << 20, kHugePixels = 26 << 20;

template <class Work>
Status guarded(Work work) noexcept {
  try {
    return work();
  } catch (const Irregular&) {
    return Status::kNeedsPixels;
  } catch (const std::exception&) {  // out of memory
    return Status::kDeclined;
  }
}

}  // namespace

Status Renderer::prepare(const Request& request, int64_t slot, const Inputs* given) noexcept {
  return guarded([&] {
    find_sources(given ? given : request.inputs, request.input_count, given ? 0 : slot);
    return open_and_draw(request, slot);
  });
}

Status Renderer::render(uint8_t* const* outputs, Stores stores) noexcept {
  const Status status = guarded([&] {
    render_views(outputs, stores);
    return Status::kDone;
  });
  shed_memory();
  return status;
}

Status Renderer::fill(const Request& request, int64_t slot) noexcept {
  return guarded([&] {
    const uint64_t stamp = find_sources(request.inputs, request.input_count, slot);
    if (stamp && stamp == request.stamps[slot]) return Status::kDone;
    request.stamps[slot] = stamp;
    if (const Status status = open_and_draw(request, slot); status != Status::kDone) return status;
    if (request.output_count != static_cast<int>(shapes_.size())) return Status::kOtherSize;
    outputs_.clear();
    for (size_t n = 0; n < shapes_.size(); ++n) {
      const Output& output = request.outputs[n];
      if (output.shape.height != shapes_[n].height || output.shape.width != shapes_[n].width)
        return Status::kOtherSize;
      outputs_.push_back(output.data + request.rows[slot] * output.row_bytes);
    }
    return render(outputs_.data(), Stores::kBypassing);
  });
}

uint64_t Renderer::find_sources(const Inputs* inputs, int count, int64_t slot) {
  uint64_t stamp = 1 + inputs[0].max_pixels;
  for (int n = 0; n < count; ++n) stamp = stamped(stamp, sources_[n].find(inputs[n], slot));
  return stamp;
}

Status Renderer::open_and_draw(const Request& request, int64_t slot) {
  for (int n = 0; n < request.input_count; ++n) {
    if (!sources_[n].open()) return Status::kNeedsPixels;
  }
  if (!(sources_[request.input_count - 1].size() == source_size())) return Status::kDeclined;
  views_.resize(request.view_count);
  shapes_.clear();
  pixels_ = source_size().area();
  for (int n = 0; n < request.view_count; ++n) {
    const ViewProgram& program = request.views[n];
    Generators& generators = n && program.repeats_draws ? repeated_ : generators_;
    if (n == 0 || program.repeats_draws) start_generators(request, slot, generators);
    View& view = views_[n];
    if (!draw_view(program, source_size(), sources_[program.source].edits(), generators, view))
      return Status::kDeclined;
    narrow_view(view);
    for (const Edit& edit : view.edits) pixels_ = std::max(pixels_, edit.window.size().area());
    Size size = view.size;
    for (int level = 0; level < view.output_count(); ++level, size = halved(size))
      shapes_.push_back({size.height, size.width});
  }
  if (request.generators) request.generators[slot] = generators_;
  return Status::kDone;
}

void Renderer::start_generators(const Request& request, int64_t slot,
                                Generators& generators) const {
  if (!request.seeds) {
    generators = request.generators[slot];
    return;
  }
  generators.has_gauss = false;
  for (int n = 0; n < 3; ++n) {
    if (request.draws_from[n])
      seed_twister(generators.twisters[n], static_cast<Library>(n), request.seeds[3 * slot + n]);
  }
}

// Memory is kept from sample to sample, but not after a huge one, nor for far smaller ones.
void Renderer::shed_memory() {
  most_pixels_ = std::max(most_pixels_, pixels_);
  if (most_pixels_ < kModestPixels || (pixels_ < kHugePixels && pixels_ > most_pixels_ / 8)) return;
  this->~Renderer();
  new (this) Renderer;
}

void Renderer::render_views(uint8_t* const* outputs, Stores stores) {
  int source = -1;
  Rect region{};
  Planes pixels{};
  for (const View& view : views_) {
    if (view.program->source != source) {
      source = view.program->source;
      region = view.region;
      for (const View& other : views_) {
        if (other.program->source == source) region = region.joined(other.region);
      }
      pixels = sources_[source].read(region);
    }
    render_view(view, pixels.crop(view.region.within(region)), outputs, stores, resizer_,
                scratch_);
    outputs += view.output_count();
  }
}

}  // namespace hvd
