// What Python and the core share. native/core.py mirrors it: raise kInterfaceVersion with any change.
#pragma once

#include <cstdint>

namespace hvd {

constexpr int kInterfaceVersion = 4;
constexpr int kMaxSources = 2;

enum class Status : int32_t {
  kDone,
  kNeedsPixels,  // Pillow has to decode the file, or to say what is wrong with it
  kOtherSize,    // the result does not fit the batch's memory
  kDeclined,     // only the general path knows the answer
  kStopped,
};

// A program is a list of views, each a kView, some transforms, and one of the last two codes.
enum class Code : int64_t {
  kView,         // source, whether to repeat the first view's draws
  kMaybe,        // p, how many of the next ops it covers, whether a draw equal to p applies them
  kResize,       // filter, height, width
  kResizeShort,  // filter, short side (0: none), longest side (0: none)
  kResizedCrop,  // filter, height, width, then least and most of: scale, ratio, log ratio
  kCenterCrop,   // height, width, whether it may pad
  kRandomCrop,   // height, width, CropDraws, pad if needed, Padding, left, top, right, bottom, RGB
  kFlipColumns,  //
  kFlipRows,     //
  kJitter,       // whether on a tensor, then least and most (NaN: off) of its four factors
  kGrey,         // whether on a tensor
  kKernelBlur,   // kernel width, kernel height, least and most sigma
  kBoxBlur,      // least and most radius
  kSolarize,     // threshold (NaN: drawn)
  kEqualize,     //
  kPadToMultiple,  // multiple
  kLookUp,         // bytes an element; `table` has 3 x 256 elements, or is null for plain bytes
  kDeblur,         // whether to augment, whether to add noise, its spread, divisor, levels
};

enum class Filter { kBilinear, kBicubic, kLanczos };
// Added to an op's filter: choose the order of the passes as Pillow 13 does.
constexpr int kMayResizeDownFirst = 4;
enum class Padding { kConstant, kEdge, kReflect, kSymmetric };
enum class CropDraws { kBothUnlessExact, kEachUnlessExact, kAlways };

struct Op {
  Code code;
  const void* table;
  double arguments[12];

  int whole(int index) const { return static_cast<int>(arguments[index]); }
};

// Slot `s` is the file whose name, relative to root, is names[offsets[i]:offsets[i + 1]] for
// i = indices[s].
struct FileList {
  const char* root;
  const char* names;
  const int64_t* offsets;
  const int64_t* indices;
  int64_t exif;
  int64_t max_pixels;
  const uint8_t* cache;  // null without one
  int64_t cache_size;
  int64_t cache_descriptor;
};

struct Shape {
  int64_t height, width;
};

// A whole image that Pillow decoded, as interleaved RGB.
struct GivenPixels {
  const uint8_t* data;
  Shape shape;
};

// One (count, 3, height, width) tensor of a batch.
struct Output {
  uint8_t* data;
  int64_t slot_bytes;
  Shape shape;
};

// A batch's work. Python keeps it, and all that it points to, alive until `unfinished` is 0.
struct Request {
  const Op* ops;
  int64_t op_count;
  FileList files[kMaxSources];
  int64_t source_count;
  const uint32_t* seeds;
  uint64_t* stamps;    // out, by slot: a hash of the files' state when they were read
  int64_t* draws;      // out, by slot: how many words the generator gave
  int64_t first_draw;  // words to pass over after seeding, since Python has taken them
  int64_t count;
  const Output* outputs;
  int64_t output_count;
  int64_t started, unfinished;  // the pool's
};

}  // namespace hvd
