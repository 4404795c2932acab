// What Python asks of the core.
#pragma once

#include "program.h"

namespace hvd {

// clang-format off
HVD_SHARED(kRequestDeclarations,

enum class Status {
  kDone,
  kNeedsPixels,  // Pillow has to decode the file, or to say what is wrong with it
  kOtherSize,    // the result does not fit the batch's memory
  kDeclined,     // only the general path knows the answer
  kStopped,
};

struct Shape { int64_t height, width; };

// What to do about an EXIF orientation. kRefuse leaves a picture that has one to Python.
enum class Turning { kIgnore, kApply, kRefuse };

// Which PNGs with an alpha channel lose it here; the others are left to Python. A drawing that lies
// wholly in its alpha has one flat colour.
enum class Alpha { kDrop, kUnlessFlat, kRefuse };

// One image for each slot `s`: a file, a stretch of a file, or a stretch of memory.
struct Inputs {
  // File `f = files[s]` is root + names[name_bounds[f]:name_bounds[f + 1]]. Null for memory.
  const int64_t* files;
  const char* root;
  const char* names;
  const int64_t* name_bounds;
  const int64_t* starts;     // offsets in the files (null: whole files), or addresses
  const int64_t* sizes;
  const uint64_t* versions;  // of memory: five words a slot that change with the bytes, or null

  int channels;  // unless 0, the memory holds decoded pixels of this shape
  bool planar;
  Shape shape;

  Block edits;  // made before each view's own ops; they draw nothing

  Turning turning;
  Alpha alpha;
  bool is_mask;
  int64_t palette;  // unless negative, the CRC of the PLTE chunk that a mask must have; 0 for none
  int64_t max_pixels;
  int reduce_to;  // unless 0, an image is halved up to three times while its sides stay this long
  const uint8_t* cache;  // null without one
  int64_t cache_size;
  int cache_descriptor;
};

// An entry of the pixel cache begins so. vision/decoding/cache_table.py describes the layout.
struct CacheEntry { uint64_t key[6]; uint32_t height, width; uint64_t ready; };

// A Mersenne Twister, as torch, Python and NumPy all have. The last word is spare.
struct Twister { uint32_t words[625]; int position; };
struct Generators { Twister twisters[3]; bool has_gauss; double gauss; };  // by Library

// One tensor of a batch.
struct Output { uint8_t* data; int64_t row_bytes; Shape shape; };

// Work on some rows of a batch. Python keeps it, and all that it points to, alive until
// `unfinished` is 0.
struct Request {
  const ViewProgram* views;
  int view_count;
  bool draws_from[3];  // by Library
  Inputs inputs[2];
  int input_count;
  int64_t count;
  const uint32_t* seeds;   // by slot and Library; null to go on from `generators`
  Generators* generators;  // by slot, or null: they are left as the transform would leave them
  const int64_t* rows;     // by slot
  const Output* outputs;
  int output_count;
  // By slot, a hash of the inputs' versions when its row was written, or 0. A slot whose stamp
  // still holds is not done again.
  uint64_t* stamps;
  uint8_t* busy;                // by slot: whether a thread is at it
  int64_t started, unfinished;  // the queue's
};

);
// clang-format on

constexpr int kMaxInputs = sizeof(Request::inputs) / sizeof(Inputs);

}  // namespace hvd
