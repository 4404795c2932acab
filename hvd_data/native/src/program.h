// A transform as data: a tree of ops, whose arguments may be formulas over random draws.
#pragma once

#include "shared.h"

namespace hvd {

constexpr int kVariableCount = 16;

// clang-format off
HVD_SHARED(kProgramDeclarations,

enum class Formula {
  kConstant, kVariable,
  kHeight, kWidth,  // of the image as it is by then
  kAdd, kSubtract, kMultiply, kDivide, kLeast, kMost, kLess, kLessOrEqual,
  kFloor, kRound, kTruncate, kToFloat32, kSqrt, kExp, kLog, kCos, kSin, kTan,
  kTruncateSurely,  // declines a number so near a whole one that float32 might fall either side
  kPick,            // the first operand says which of the others to work out
  kRank,            // how many of the other operands the first has reached
  kTorchRand, kTorchUniform, kTorchBelow, kTorchMultinomial,
  kPythonRandom, kPythonBelow, kPythonGauss,
  kNumpyBelow,
};

// Operands are worked out from left to right, which is the order of their draws.
struct Number { Formula formula; int count; double value; const Number* operands; };

enum class Code {
  kLet, kChoose,
  kResize, kResizeShort, kCrop, kCropArea, kCenterCrop, kRandomCrop, kPad, kMirror, kWarp, kRotate,
  kRecolour, kReorder, kMapBytes, kScaleBytes, kShiftHsv, kKernelBlur,
  kErase, kScaleSaturation, kAddNoise,
};

// `arguments` is the struct in namespace `op` that has the code's name.
struct Op { Code code; const void* arguments; };
struct Block { const Op* ops; int count; };

// The first five are Pillow's. OpenCV's linear and cubic ones do not widen as an image shrinks, and
// its area filter is for shrinking only. Each nearest filter rounds as its library does.
enum class Filter {
  kBilinear, kBicubic, kLanczos, kBox, kHamming, kOpencvLinear, kOpencvCubic, kOpencvArea,
  kNearest, kTorchNearest, kTorchNearestExact, kOpencvNearest,
};
enum class Padding { kConstant, kEdge, kReflect, kSymmetric };
enum class CropDraws { kBothUnlessExact, kEachUnlessExact, kAlways };
enum class Library { kPython, kNumpy, kTorch };
enum class Mirroring { kColumns, kRows, kDiagonal };
enum class Adjustment {
  kBrightness, kContrast, kSaturation, kHue, kSharpness, kGrey, kInvert, kPosterize, kSolarize,
  kLightenShadows, kAutocontrast, kEqualize, kBoxBlur,
};

struct Range { double least, most; };
// With `may_go_down_first`, the order of the two passes is chosen as in Pillow 13.
// `exact` keeps all 22 bits of Pillow's weights, which is slower and gives its very bytes.
struct Scaling { Filter filter; bool may_go_down_first, exact; };
struct Border { Padding mode; uint8_t fill[3]; };
// A tensor fades to black at its edges and then, with `blends_fill`, once more to the fill.
struct Sampling { Filter filter; uint8_t fill[3]; bool as_tensor, blends_fill; };

namespace op {
struct Let { int variable; Number value; };
struct Choose { Number branch; const Block* branches; int count; };
struct Resize { Number height, width; Scaling scaling; };
struct ResizeShort { Number side; int longest; Scaling scaling; };  // 0 leaves either open
struct Crop { Number top, left, height, width; };  // black where it reaches outside
struct CropArea { Range share, ratio, log_ratio; Library library; };
struct CenterCrop { int height, width; bool may_pad; };
struct RandomCrop {
  int height, width, left, top, right, bottom;
  bool pad_if_needed;
  CropDraws draws;
  Border border;
};
struct Pad { Number left, top, right, bottom; Border border; };
struct Mirror { Mirroring mirroring; };
struct Warp { Number matrix[6]; Sampling sampling; };  // from the result's (x, y, 1) to the input's
struct Rotate { Number degrees; bool expand, has_centre; double centre[2]; Sampling sampling; };
struct Recolour { Adjustment adjustment; Number amount; bool as_tensor; };
struct Reorder { int channels[3]; };
struct MapBytes { uint8_t table[768]; };  // by channel and byte
struct ScaleBytes { Number factor, offset; };
struct ShiftHsv { Number hue, saturation, value; };  // as bytes of OpenCV: a turn is 180
struct KernelBlur { int height, width; Number sigma; };

// These act on the output, so no other op may follow them.
// `entry` is the patch's place in the table; noise spans that entry (0) and the next (1).
struct Erase { Number count; Range share, log_ratio; Library library; int entry; bool noise; };
struct ScaleSaturation { Number factor; };  // in HSV; for kPyramid only, as is the next
struct AddNoise { Number sigma, seed; };
}

enum class Writing {
  kLookUp,   // through `table`: `entries` elements a channel, of which the first 256 are for bytes
  kMask,     // the stored numbers: with two `channels`, their low and their high bytes
  kPyramid,  // `levels` tensors of floats, over `divisor`
};

struct Ending {
  Writing writing;
  int channels, element_bytes;
  bool channels_last;
  const uint8_t* table;
  int entries, levels;
  double divisor;
};

// One result of a transform. With `repeats_draws` it gets the numbers that the first view got.
struct ViewProgram { int source; bool repeats_draws; Block ops; Ending ending; };

);
// clang-format on

}  // namespace hvd
