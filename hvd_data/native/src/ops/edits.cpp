#include "ops/edits.h"

#include "ops/blur.h"
#include "ops/colour.h"
#include "ops/geometry.h"
#include "ops/nearest.h"

namespace hvd {
namespace {

bool looks_at_one_pixel(Adjustment adjustment) {
  switch (adjustment) {
    case Adjustment::kContrast:
    case Adjustment::kSharpness:
    case Adjustment::kAutocontrast:
    case Adjustment::kEqualize:
    case Adjustment::kBoxBlur:
      return false;
    default:
      return true;
  }
}

Rect mirrored(Rect window, Size input, Mirroring mirroring) {
  if (mirroring == Mirroring::kColumns)
    return {window.top, input.width - window.right(), window.height, window.width};
  if (mirroring == Mirroring::kRows)
    return {input.height - window.bottom(), window.left, window.height, window.width};
  return {window.left, window.top, window.width, window.height};
}

// The part of an edit's input that its window depends on.
Rect input_region(const Edit& edit) {
  const Rect window = edit.window;
  switch (edit.action) {
    case Action::kCrop:
      return window.moved(edit.output.top, edit.output.left);
    case Action::kResize: {
      const Filter filter = edit.as<Scaling>().filter;
      const auto region_for = is_nearest(filter) ? nearest_region : Resizer::region_for;
      return region_for(edit.input, edit.output.size(), filter, window);
    }
    case Action::kMirror:
      return mirrored(window, edit.input, edit.as<op::Mirror>().mirroring);
    case Action::kRecolour:
      return looks_at_one_pixel(edit.as<op::Recolour>().adjustment) ? window
                                                                    : Rect::all(edit.input);
    case Action::kReorder:
    case Action::kMapBytes:
    case Action::kScaleBytes:
    case Action::kShiftHsv:
      return window;
    default:
      return Rect::all(edit.input);
  }
}

Planes resize(const Edit& edit, const Planes& image, Resizer& resizer, Scratch& scratch) {
  const Scaling& scaling = edit.as<Scaling>();
  const Size from = edit.input, to = edit.output.size();
  if (is_nearest(scaling.filter))
    return resize_nearest(image, from, to, scaling.filter, edit.window, scratch);
  return resizer.resize(image, from, to, scaling, edit.window, scratch);
}

Planes mirror(const Planes& image, Mirroring mirroring, Scratch& scratch) {
  if (mirroring == Mirroring::kColumns) return flip_columns(image, scratch);
  return mirroring == Mirroring::kRows ? flip_rows(image) : transpose(image, scratch);
}

Planes recolour(const Planes& image, const op::Recolour& op, double amount, Scratch& scratch) {
  const auto whole = [amount] { return static_cast<int>(std::clamp(amount, 0.0, 256.0)); };
  switch (op.adjustment) {
    case Adjustment::kBrightness:
      return adjust_brightness(image, amount, scratch);
    case Adjustment::kContrast:
      return adjust_contrast(image, amount, op.as_tensor, scratch);
    case Adjustment::kSaturation:
      return adjust_saturation(image, amount, op.as_tensor, scratch);
    case Adjustment::kHue:
      return adjust_hue(image, amount, op.as_tensor, scratch);
    case Adjustment::kSharpness:
      return adjust_sharpness(image, amount, scratch);
    case Adjustment::kGrey:
      return to_grey(image, op.as_tensor, scratch);
    case Adjustment::kInvert:
      return solarize(image, 0, scratch);
    case Adjustment::kPosterize:
      return posterize(image, whole(), scratch);
    case Adjustment::kSolarize:
      return solarize(image, whole(), scratch);
    case Adjustment::kLightenShadows:
      return lighten_shadows(image, whole(), scratch);
    case Adjustment::kAutocontrast:
      return autocontrast(image, scratch);
    case Adjustment::kEqualize:
      return equalize(image, scratch);
    case Adjustment::kBoxBlur:
      return box_blur(image, amount, scratch);
  }
  return image;
}

// From that part of the input to the window.
Planes apply(const Edit& edit, const Planes& image, Resizer& resizer, Scratch& scratch) {
  const Rect window = edit.window;
  switch (edit.action) {
    case Action::kCrop:
      break;
    case Action::kPad:
      return pad(image, window.moved(edit.output.top, edit.output.left), edit.as<Border>(),
                 scratch);
    case Action::kResize:
      return resize(edit, image, resizer, scratch);
    case Action::kMirror:
      return mirror(image, edit.as<op::Mirror>().mirroring, scratch);
    case Action::kWarp:
      return warp(image, edit.matrix, window, edit.as<Sampling>(), scratch);
    case Action::kRecolour:
      return recolour(image, edit.as<op::Recolour>(), edit.amount, scratch)
          .crop(window.within(input_region(edit)));
    case Action::kReorder: {
      Planes reordered = image;
      for (int c = 0; c < 3; ++c)
        reordered.data[c] = image.data[edit.as<op::Reorder>().channels[c]];
      return reordered;
    }
    case Action::kMapBytes:
      return map_bytes(image, edit.as<op::MapBytes>().table, scratch);
    case Action::kScaleBytes:
      return scale_bytes(image, edit.matrix[0], edit.matrix[1], scratch);
    case Action::kShiftHsv:
      return shift_hsv(image, edit.matrix[0], edit.matrix[1], edit.matrix[2], scratch);
    case Action::kKernelBlur: {
      const auto& op = edit.as<op::KernelBlur>();
      return kernel_blur(image, {op.height, op.width}, edit.amount, scratch).crop(window);
    }
  }
  return image;
}

}  // namespace

void narrow_view(View& view) {
  view.region = Rect::all(view.size);
  for (auto edit = view.edits.rbegin(); edit != view.edits.rend(); ++edit) {
    edit->window = view.region;
    view.region = input_region(*edit);
  }
}

void render_view(const View& view, Planes image, uint8_t* const* outputs, Stores stores,
                 Resizer& resizer, Scratch& scratch) {
  for (const Edit& edit : view.edits) image = apply(edit, image, resizer, scratch);
  const Ending& ending = view.program->ending;
  switch (ending.writing) {
    case Writing::kLookUp:
      look_up(image, ending, *outputs, stores);
      for (const Patch& patch : view.patches)
        paint(patch, view.size, ending, *outputs, scratch.temporary);
      return;
    case Writing::kMask:
      return write_mask(image, ending, *outputs);
    case Writing::kPyramid:
      return write_pyramid(image, view.float_edits, ending.divisor, outputs, ending.levels,
                           scratch.temporary);
  }
}

}  // namespace hvd
