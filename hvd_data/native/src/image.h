// Images as three planes of bytes, and the reusable memory that they live in.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

namespace hvd {

// Thrown by a decoder at anything irregular. Pillow then decides what the file means.
struct Irregular {};

inline void require(bool regular) {
  if (__builtin_expect(!regular, 0)) throw Irregular{};
}

// Kernels read whole vectors, so this many bytes after any image's last row are readable.
constexpr size_t kSlack = 64;

template <class T>
constexpr T divide_up(T value, T unit) {
  return (value + unit - 1) / unit;
}

template <class T>
constexpr T round_up(T value, T unit) {
  return divide_up(value, unit) * unit;
}

inline uint8_t to_byte(int value) {
  return static_cast<uint8_t>(std::min(std::max(value, 0), 255));
}

struct Size {
  int height, width;

  bool operator==(Size other) const { return height == other.height && width == other.width; }
  size_t area() const { return static_cast<size_t>(height) * width; }
};

inline Size reduced(Size size, int factor) {
  return {divide_up(size.height, factor), divide_up(size.width, factor)};
}

struct Rect {
  int top, left, height, width;

  static Rect all(Size size) { return {0, 0, size.height, size.width}; }
  static Rect between(int top, int left, int bottom, int right) {
    return {top, left, bottom - top, right - left};
  }
  int bottom() const { return top + height; }
  int right() const { return left + width; }
  Size size() const { return {height, width}; }
  Rect moved(int down, int across) const { return {top + down, left + across, height, width}; }
  Rect within(Rect outer) const { return moved(-outer.top, -outer.left); }
  Rect joined(Rect other) const {
    return between(std::min(top, other.top), std::min(left, other.left),
                   std::max(bottom(), other.bottom()), std::max(right(), other.right()));
  }
};

// A view. Its planes may be one and the same (grey), and its stride may be negative.
struct Planes {
  uint8_t* data[3];
  ptrdiff_t stride;
  int height, width;

  Size size() const { return {height, width}; }
  uint8_t* row(int channel, int y) const { return data[channel] + y * stride; }
  Planes crop(Rect to) const {
    return {{row(0, to.top) + to.left, row(1, to.top) + to.left, row(2, to.top) + to.left},
            stride,
            to.height,
            to.width};
  }
  int distinct_planes() const { return data[0] == data[1] && data[1] == data[2] ? 1 : 3; }
  Planes first_as_grey() const { return {{data[0], data[0], data[0]}, stride, height, width}; }
};

class Buffer {
 public:
  // Room for `count` elements and the slack, with any content.
  template <class T = uint8_t>
  T* reserve(size_t count) {
    const size_t bytes = round_up(count * sizeof(T) + kSlack, kSlack);
    if (bytes > capacity_ || is_wasteful(bytes)) {
      capacity_ = 0;
      memory_.reset();
      memory_.reset(std::aligned_alloc(kSlack, bytes));
      if (!memory_) throw std::bad_alloc();
      capacity_ = bytes;
    }
    return static_cast<T*>(memory_.get());
  }

  // Rows are padded, so kernels may write whole vectors of 32 bytes from a row's start.
  Planes planes(Size size) {
    const size_t stride = round_up(size.width, 32), plane = stride * size.height;
    uint8_t* start = reserve(3 * plane);
    return {{start, start + plane, start + 2 * plane},
            static_cast<ptrdiff_t>(stride),
            size.height,
            size.width};
  }

 private:
  bool is_wasteful([[maybe_unused]] size_t bytes) const {
#ifdef HVD_FUZZING
    return bytes != capacity_;  // spare room would hide overruns from the sanitizer
#else
    return capacity_ > (size_t{64} << 20) && capacity_ / 4 > bytes;
#endif
  }

  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };
  std::unique_ptr<void, Free> memory_;
  size_t capacity_ = 0;
};

// Memory for a chain of steps, each of which reads the last one's result.
class Scratch {
 public:
  Planes next(Size size) { return results_[turn_ ^= 1].planes(size); }
  // For an edit that treats all planes alike: grey stays a single plane.
  Planes next_like(const Planes& image, Size size) {
    return image.distinct_planes() == 1 ? next(size).first_as_grey() : next(size);
  }
  Buffer temporary;

 private:
  Buffer results_[2];
  int turn_ = 0;
};

}  // namespace hvd
