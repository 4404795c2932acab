#include "ops/steps.h"

#include "ops/blur.h"
#include "ops/colour.h"
#include "ops/geometry.h"

namespace hvd {
namespace {

// The part of a step's input that its window depends on.
Rect input_region(const Step& step) {
  const Rect window = step.window;
  switch (step.action) {
    case Action::kCrop:
      return window.moved(step.output.top, step.output.left);
    case Action::kResize:
      return Resizer::region_for(step.input, step.output.size(), step.filter, window);
    case Action::kFlipColumns:
      return {window.top, step.input.width - window.right(), window.height, window.width};
    case Action::kFlipRows:
      return {step.input.height - window.bottom(), window.left, window.height, window.width};
    case Action::kTranspose:
      return {window.left, window.top, window.width, window.height};
    case Action::kBrightness:
    case Action::kSaturation:
    case Action::kHue:
    case Action::kGrey:
    case Action::kSolarize:
      return window;
    default:
      return Rect::all(step.input);
  }
}

// From that part of the input to the window.
Planes apply(const Step& step, const Planes& image, Resizer& resizer, Scratch& scratch) {
  const Rect window = step.window;
  switch (step.action) {
    case Action::kCrop:
      break;
    case Action::kPad:
      return pad(image, window.moved(step.output.top, step.output.left), step.padding, step.fill,
                 scratch);
    case Action::kResize:
      return resizer.resize(image, step.input, step.output.size(), step.filter, step.down_first,
                            window, scratch);
    case Action::kFlipColumns:
      return flip_columns(image, scratch);
    case Action::kFlipRows:
      return flip_rows(image);
    case Action::kTranspose:
      return transpose(image, scratch);
    case Action::kBrightness:
      return adjust_brightness(image, step.amount, scratch);
    case Action::kContrast:
      return adjust_contrast(image, step.amount, step.as_tensor, scratch).crop(window);
    case Action::kSaturation:
      return adjust_saturation(image, step.amount, step.as_tensor, scratch);
    case Action::kHue:
      return adjust_hue(image, step.amount, step.as_tensor, scratch);
    case Action::kGrey:
      return to_grey(image, step.as_tensor, scratch);
    case Action::kSolarize:
      return solarize(image, static_cast<int>(step.amount), scratch);
    case Action::kEqualize:
      return equalize(image, scratch).crop(window);
    case Action::kKernelBlur:
      return kernel_blur(image, step.kernel, step.amount, scratch).crop(window);
    case Action::kBoxBlur:
      return box_blur(image, step.amount, scratch).crop(window);
  }
  return image;
}

}  // namespace

void narrow_view(View& view) {
  view.region = Rect::all(view.size);
  for (auto step = view.steps.rbegin(); step != view.steps.rend(); ++step) {
    step->window = view.region;
    view.region = input_region(*step);
  }
}

Planes apply_steps(const View& view, Planes image, Resizer& resizer, Scratch& scratch) {
  for (const Step& step : view.steps) image = apply(step, image, resizer, scratch);
  return image;
}

}  // namespace hvd
