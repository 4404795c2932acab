#include "runtime/renderer.h"

#include "ops/look_up.h"

namespace hvd {
namespace {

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

Status Renderer::prepare(const Request& request, int64_t slot, const GivenPixels* given) noexcept {
  return guarded([&] {
    for (int n = 0; given && n < request.source_count; ++n) sources_[n].open(given[n]);
    if (!given && !open_sources(request, slot)) return Status::kNeedsPixels;
    const bool sizes_match = sources_[request.source_count - 1].size() == source_size();
    if (!sizes_match || !draw_views(request, request.seeds[slot])) return Status::kDeclined;
    request.draws[slot] = generator_.draws();
    return Status::kDone;
  });
}

Status Renderer::render(uint8_t* const* outputs) noexcept {
  return guarded([&] {
    render_views(outputs);
    return Status::kDone;
  });
}

Status Renderer::fill(const Request& request, int64_t slot) noexcept {
  if (const Status status = prepare(request, slot, nullptr); status != Status::kDone) return status;
  if (request.output_count != static_cast<int64_t>(shapes_.size())) return Status::kOtherSize;
  for (size_t n = 0; n < shapes_.size(); ++n) {
    const Output& output = request.outputs[n];
    if (output.shape.height != shapes_[n].height || output.shape.width != shapes_[n].width)
      return Status::kOtherSize;
    outputs_[n] = output.data + slot * output.slot_bytes;
  }
  return render(outputs_.data());
}

bool Renderer::open_sources(const Request& request, int64_t slot) {
  uint64_t stamp = 1;
  bool all_open = true;
  for (int n = 0; n < request.source_count; ++n) {
    all_open &= sources_[n].open(request.files[n], slot);
    stamp = stamped(stamp, sources_[n].key());
  }
  request.stamps[slot] = stamp;
  return all_open;
}

bool Renderer::draw_views(const Request& request, uint32_t seed) {
  const Op* const end = request.ops + request.op_count;
  views_.resize(
      std::count_if(request.ops, end, [](const Op& op) { return op.code == Code::kView; }));
  shapes_.clear();
  const Op* start = request.ops;
  for (View& view : views_) {
    if (start == request.ops || start->whole(1)) generator_.seed(seed, request.first_draw);
    view.source = start->whole(0);
    if (!draw_view(start, source_size(), generator_, view)) return false;
    narrow_view(view);
    Size size = view.size;
    for (int n = 0; n < view.output_count(); ++n, size = halved(size))
      shapes_.push_back({size.height, size.width});
    start = view.ending + 1;
  }
  outputs_.resize(shapes_.size());
  return true;
}

void Renderer::render_views(uint8_t* const* outputs) {
  int source = -1;
  Rect region{};
  Planes pixels{};
  for (const View& view : views_) {
    if (view.source != source) {
      source = view.source;
      region = view.region;
      for (const View& other : views_) {
        if (other.source == source) region = region.joined(other.region);
      }
      pixels = sources_[source].read(region);
    }
    const Planes image =
        apply_edits(view, pixels.crop(view.region.within(region)), resizer_, scratch_);
    const Op& ending = *view.ending;
    if (ending.code == Code::kLookUp) {
      look_up(image, ending.table, ending.whole(0), *outputs);
    } else {
      write_deblur_levels(image, view.deblur, ending.arguments[3], outputs, view.output_count(),
                          scratch_.temporary);
    }
    outputs += view.output_count();
  }
}

}  // namespace hvd
