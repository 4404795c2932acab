// A view of one sample, once its random draws are made. They depend on its size, not its pixels.
#pragma once

#include <vector>

#include "ops/floats.h"
#include "ops/look_up.h"
#include "ops/resize.h"
#include "ops/warp.h"

namespace hvd {

enum class Action {
  kCrop,
  kPad,
  kResize,
  kMirror,
  kWarp,
  kRecolour,
  kReorder,
  kMapBytes,
  kScaleBytes,
  kShiftHsv,
  kKernelBlur,
};

struct Edit {
  Action action;
  Size input;
  Rect output;            // a crop's or a pad's lies in the input's coordinates; others start at 0
  const void* arguments;  // what needs no draw: an op, or its Scaling, Border or Sampling
  double amount = 0;
  Matrix matrix = {};  // or several amounts
  Rect window = {};    // the part of the output that later edits depend on

  template <class T>
  const T& as() const {
    return *static_cast<const T*>(arguments);
  }
};

struct View {
  const ViewProgram* program;
  std::vector<Edit> edits;
  std::vector<Patch> patches;
  FloatEdits float_edits;
  Size size;
  Rect region;  // the part of the source that it depends on

  int output_count() const {
    return program->ending.writing == Writing::kPyramid ? program->ending.levels : 1;
  }
};

// False where the library would raise, or might round a draw another way.
bool draw_view(const ViewProgram& program, Size source, const Block& edits, Generators& generators,
               View& view);

// Works backwards from the result, to set each edit's window and the view's region.
void narrow_view(View& view);

// `region` holds the view's region of its source.
void render_view(const View& view, Planes region, uint8_t* const* outputs, Stores stores,
                 Resizer& resizer, Scratch& scratch);

}  // namespace hvd
