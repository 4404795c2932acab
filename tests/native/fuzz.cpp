// `make fuzz`: each input is an image file, put through a program that its bytes choose. Besides
// what the sanitizers find, the vector and the portable code have to agree.
#include <sys/mman.h>

#include <cmath>
#include <random>

#include "io/cache.h"
#include "cpu.h"
#include "runtime/renderer.h"

using namespace hvd;

namespace {

constexpr int64_t kMaxPixels = 1 << 16, kCacheBytes = 1 << 16;
const uint64_t kTable[3 * 256] = {1, 2, 3};

void check(bool holds) {
  if (!holds) __builtin_trap();
}

struct Dice {
  double operator()(int least, int most) {
    return least + static_cast<int>(engine() % (most - least + 1));
  }
  std::mt19937 engine;
};

Op random_op(Dice& roll) {
  const auto code = static_cast<Code>(
      roll(static_cast<int>(Code::kResize), static_cast<int>(Code::kPadToMultiple)));
  const double height = roll(1, 70), width = roll(1, 70), flag = roll(0, 1);
  switch (code) {
    case Code::kResize:
    case Code::kResizedCrop:
      return {code,
              nullptr,
              {roll(0, 2) + flag * kMayResizeDownFirst, height, width, 0.01, roll(1, 3), 0.2, 5,
               -1.6, 1.6}};
    case Code::kResizeShort:
      return {code, nullptr, {roll(0, 2), flag * height, height + width}};
    case Code::kCenterCrop:
      return {code, nullptr, {height, width, flag}};
    case Code::kRandomCrop:
      return {code,
              nullptr,
              {height, width, roll(0, 2), flag, roll(0, 3), roll(0, 9), roll(0, 9), roll(0, 9),
               roll(0, 9), 1, 2, 3}};
    case Code::kJitter:
      return {code, nullptr, {flag, 0, 3, 0, 1e4, 0, 3, -0.5, 0.5}};
    case Code::kKernelBlur:
      return {code, nullptr, {2 * roll(0, 12) + 1, 2 * roll(0, 12) + 1, 1e-6, 9}};
    case Code::kBoxBlur:
      return {code, nullptr, {0, flag ? 2.0 : 100.0}};
    case Code::kSolarize:
      return {code, nullptr, {flag ? NAN : roll(0, 256)}};
    default:
      return {code, nullptr, {roll(1, 16)}};
  }
}

std::vector<Op> random_program(Dice& roll) {
  std::vector<Op> ops;
  for (int views = roll(1, 2); views; --views) {
    ops.push_back({Code::kView, nullptr, {0, roll(0, 1)}});
    for (int count = roll(0, 4); count; --count) {
      if (!roll(0, 3)) ops.push_back({Code::kMaybe, nullptr, {0.5, 1}});
      ops.push_back(random_op(roll));
    }
    const double bytes = std::exp2(roll(0, 3));
    ops.push_back(roll(0, 3) ? Op{Code::kLookUp, bytes > 1 ? kTable : nullptr, {bytes}}
                             : Op{Code::kDeblur, nullptr, {roll(0, 1), 1, 2, 1, roll(1, 4)}});
  }
  return ops;
}

// Each output has an allocation of its own, of just its size.
std::vector<std::vector<uint8_t>> run(const Request& request) {
  static Renderer renderer;
  if (renderer.prepare(request, 0, nullptr) != Status::kDone) return {};
  std::vector<std::vector<uint8_t>> outputs;
  std::vector<uint8_t*> places;
  std::for_each_n(request.ops, request.op_count, [&](const Op& op) {
    const int count = op.code == Code::kDeblur ? op.whole(4) : op.code == Code::kLookUp;
    for (int n = 0; n < count; ++n) {
      const Shape shape = renderer.shapes()[outputs.size()];
      outputs.emplace_back(3 * shape.height * shape.width *
                           (op.code == Code::kDeblur ? 4 : op.whole(0)));
      places.push_back(outputs.back().data());
    }
  });
  if (renderer.render(places.data()) != Status::kDone) return {};
  return outputs;
}

// Fills a small cache, and starts again when it is full.
void use_cache(Dice& roll) {
  static const int descriptor = memfd_create("cache", 0);
  static void* const memory = mmap(nullptr, kCacheBytes, PROT_READ, MAP_SHARED, descriptor, 0);
  static Buffer pixels, staging;
  if (!roll(0, 200)) check(ftruncate(descriptor, 0) == 0);
  check(ftruncate(descriptor, kCacheBytes) == 0);
  const Cache cache({nullptr, nullptr, nullptr, nullptr, 0, 0, static_cast<uint8_t*>(memory),
                     kCacheBytes, descriptor});
  const int number = roll(0, 255);
  const FileKey key{0, static_cast<uint64_t>(number)};
  const Planes image = pixels.planes({1 + number % 23, 1 + number % 41});
  std::memset(image.data[0], number, 3 * image.stride * image.height);
  const bool fits = cache.would_add(key, image.size());
  cache.add(key, image, staging);
  const std::optional<Planes> found = cache.find(key);
  check(found ? found->row(2, image.height - 1)[image.width - 1] == number : !fits);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const int file = memfd_create("input", 0);
  static const std::string path = "/proc/self/fd/" + std::to_string(file);
  decode_with_libjpeg = hvd_decode_with_libjpeg;
  check(ftruncate(file, size) == 0 && pwrite(file, data, size, 0) == static_cast<ssize_t>(size));

  const uint32_t seed = std::hash<std::string_view>()(Bytes{data, size}.text());
  Dice roll{std::mt19937(seed)};
  const std::vector<Op> ops = random_program(roll);
  const int64_t offsets[] = {0, static_cast<int64_t>(path.size())}, index = 0;
  uint64_t stamp;
  int64_t draws;
  Request request{};
  request.ops = ops.data();
  request.op_count = ops.size();
  request.files[0] = {"", path.data(), offsets, &index, true, kMaxPixels, nullptr, 0, 0};
  request.source_count = request.count = 1;
  request.seeds = &seed;
  request.stamps = &stamp;
  request.draws = &draws;

  use_avx2 = false;
  const auto portable = run(request);
  use_avx2 = cpu_has_avx2();
  check(run(request) == portable);
  use_cache(roll);
  return 0;
}
