// A view of one sample, once its random draws are made. They depend on its size, not its pixels.
#pragma once

#include <vector>

#include "ops/deblur.h"
#include "ops/geometry.h"
#include "ops/resize.h"

namespace hvd {

enum class Action {
  kCrop,
  kPad,
  kResize,
  kFlipColumns,
  kFlipRows,
  kTranspose,
  kBrightness,
  kContrast,
  kSaturation,
  kHue,  // in ColorJitter's numbering
  kGrey,
  kSolarize,
  kEqualize,
  kKernelBlur,
  kBoxBlur,
};

struct Edit {
  Action action;
  Size input;
  Rect output;  // a crop's or a pad's lies in the input's coordinates; others start at 0
  float amount = 0;
  bool as_tensor = false;
  Filter filter = {};
  bool down_first = false;
  Padding padding = {};
  Colour fill = {};
  Size kernel = {};
  Rect window = {};  // the part of the output that later edits depend on
};

struct View {
  int source;
  std::vector<Edit> edits;
  Size size;
  const Op* ending;
  DeblurDraws deblur;
  Rect region;  // the part of the source that it depends on

  int output_count() const { return ending->code == Code::kDeblur ? ending->whole(4) : 1; }
};

// Makes the draws of the ops after `start`, up to the view's ending. False where torchvision would
// raise, or might round a draw another way.
bool draw_view(const Op* start, Size source, Generator& generator, View& view);

// Works backwards from the result, to set each edit's window and the view's region.
void narrow_view(View& view);

// `region` holds the view's region of its source.
Planes apply_edits(const View& view, Planes region, Resizer& resizer, Scratch& scratch);

}  // namespace hvd
