#include "ops/edits.h"

#include "ops/blur.h"
#include "ops/colour.h"
#include "ops/geometry.h"

namespace hvd {
namespace {

// The part of a edit's input that its window depends on.
Rect input_region(const Edit& edit) {
  const Rect window = edit.window;
  switch (edit.action) {
    case Action::kCrop:
      return window.moved(edit.output.top, edit.output.left);
    case Action::kResize:
      return Resizer::region_for(edit.input, edit.output.size(), edit.filter, window);
    case Action::kFlipColumns:
      return {window.top, edit.input.width - window.right(), window.height, window.width};
    case Action::kFlipRows:
      return {edit.input.height - window.bottom(), window.left, window.height, window.width};
    case Action::kTranspose:
      return {window.left, window.top, window.width, window.height};
    case Action::kBrightness:
    case Action::kSaturation:
    case Action::kHue:
    case Action::kGrey:
    case Action::kSolarize:
      return window;
    default:
      return Rect::all(edit.input);
  }
}

// From that part of the input to the window.
Planes apply(const Edit& edit, const Planes& image, Resizer& resizer, Scratch& scratch) {
  const Rect window = edit.window;
  switch (edit.action) {
    case Action::kCrop:
      break;
    case Action::kPad:
      return pad(image, window.moved(edit.output.top, edit.output.left), edit.padding, edit.fill,
                 scratch);
    case Action::kResize:
      return resizer.resize(image, edit.input, edit.output.size(), edit.filter, edit.down_first,
                            window, scratch);
    case Action::kFlipColumns:
      return flip_columns(image, scratch);
    case Action::kFlipRows:
      return flip_rows(image);
    case Action::kTranspose:
      return transpose(image, scratch);
    case Action::kBrightness:
      return adjust_brightness(image, edit.amount, scratch);
    case Action::kContrast:
      return adjust_contrast(image, edit.amount, edit.as_tensor, scratch).crop(window);
    case Action::kSaturation:
      return adjust_saturation(image, edit.amount, edit.as_tensor, scratch);
    case Action::kHue:
      return adjust_hue(image, edit.amount, edit.as_tensor, scratch);
    case Action::kGrey:
      return to_grey(image, edit.as_tensor, scratch);
    case Action::kSolarize:
      return solarize(image, static_cast<int>(edit.amount), scratch);
    case Action::kEqualize:
      return equalize(image, scratch).crop(window);
    case Action::kKernelBlur:
      return kernel_blur(image, edit.kernel, edit.amount, scratch).crop(window);
    case Action::kBoxBlur:
      return box_blur(image, edit.amount, scratch).crop(window);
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

Planes apply_edits(const View& view, Planes image, Resizer& resizer, Scratch& scratch) {
  for (const Edit& edit : view.edits) image = apply(edit, image, resizer, scratch);
  return image;
}

}  // namespace hvd
