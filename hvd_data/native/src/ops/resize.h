// Resizing with Pillow's or OpenCV's filters, in two passes that each round to bytes.
#pragma once

#include <vector>

#include "image.h"
#include "program.h"

namespace hvd {

// How each output along one axis is made from `taps` inputs in a row.
struct Weights {
  int taps;                     // even; an output that needs fewer has zeros at the end
  int shift;                    // the weights' fractional bits
  std::vector<int> starts;      // by output: its first input, within the region
  std::vector<int> counts;      // by output: the taps that lie within the region
  std::vector<int16_t> values;  // by output and tap, with a vector's room after the last
  std::vector<int32_t> wide;    // in their place, for an exact Scaling
};

class Resizer {
 public:
  // The part of the input that `window` of the output depends on.
  static Rect region_for(Size from, Size to, Filter filter, Rect window);

  // `region` holds that part; the result is the window. Each pass clips its overshoots, so their
  // order shows on sharp edges.
  Planes resize(const Planes& region, Size from, Size to, const Scaling& scaling, Rect window,
                Scratch& scratch);

 private:
  void weigh(int from, int to, const Scaling& scaling, int first, int count);

  Weights weights_;
  std::vector<float> shares_;
  std::vector<double> precise_;
  Buffer rearranged_;
};

void resize_across_avx2(const Planes& from, const Weights& weights, const Planes& to,
                        Buffer& spare);
void resize_down_avx2(const Planes& from, const Weights& weights, const Planes& to);

}  // namespace hvd
