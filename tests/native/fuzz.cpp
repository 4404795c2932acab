// `make fuzz`: each input is an image file, put through a program that its bytes choose. Besides
// what the sanitizers find, the vector code with a seek table and the portable code without one
// have to agree.
#include <sys/mman.h>

#include "cpu.h"
#include "fuzz_programs.h"
#include "io/cache.h"
#include "runtime/renderer.h"

using namespace hvd;

namespace {

constexpr int64_t kMaxPixels = 1 << 16, kCacheBytes = 1 << 16;

void check(bool holds) {
  if (!holds) __builtin_trap();
}

size_t bytes_a_pixel(const Ending& ending) {
  if (ending.writing == Writing::kPyramid) return 3 * sizeof(float);
  return ending.element_bytes * (ending.writing == Writing::kMask ? 1 : ending.channels);
}

// Each output has an allocation of its own, of just its size.
std::vector<std::vector<uint8_t>> run(const Request& request, Stores stores) {
  static Renderer renderer;
  if (renderer.prepare(request, 0, nullptr) != Status::kDone) return {};
  std::vector<std::vector<uint8_t>> outputs;
  std::vector<uint8_t*> places;
  std::for_each_n(request.views, request.view_count, [&](const ViewProgram& view) {
    const int count = view.ending.writing == Writing::kPyramid ? view.ending.levels : 1;
    for (int n = 0; n < count; ++n) {
      const Shape shape = renderer.shapes()[outputs.size()];
      outputs.emplace_back(shape.height * shape.width * bytes_a_pixel(view.ending));
      places.push_back(outputs.back().data());
    }
  });
  if (renderer.render(places.data(), stores) != Status::kDone) return {};
  return outputs;
}

// Fills a small cache, and starts again when it is full.
void use_cache(Dice& roll) {
  static const int descriptor = memfd_create("cache", 0);
  static void* const memory = mmap(nullptr, kCacheBytes, PROT_READ, MAP_SHARED, descriptor, 0);
  static Buffer pixels, staging;
  if (!roll(0, 200)) check(ftruncate(descriptor, 0) == 0);
  check(ftruncate(descriptor, kCacheBytes) == 0);
  Inputs inputs{};
  inputs.cache = static_cast<uint8_t*>(memory);
  inputs.cache_size = kCacheBytes;
  inputs.cache_descriptor = descriptor;
  const Cache cache(inputs);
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
  const RandomProgram program(roll);
  const int64_t bounds[] = {0, static_cast<int64_t>(path.size())}, first = 0;
  const int64_t address = reinterpret_cast<intptr_t>(data), length = size;
  const uint32_t seeds[] = {seed, seed + 1, seed + 2};
  Request request{program.views.data(), static_cast<int>(program.views.size()), {true, true, true}};
  Inputs& inputs = request.inputs[0];
  inputs = roll.flag() ? Inputs{&first, "", path.data(), bounds}
                       : Inputs{nullptr, nullptr, nullptr, nullptr, &address, &length};
  inputs.edits = program.edits;
  inputs.turning = Turning::kApply;
  inputs.alpha = roll.up_to(Alpha::kRefuse);
  inputs.palette = roll(-1, 0);
  inputs.is_mask = !roll(0, 9);
  inputs.max_pixels = kMaxPixels;
  inputs.reduce_to = roll.flag() ? 0 : roll(1, 20);
  request.input_count = request.count = 1;
  request.seeds = seeds;

  // The first run makes the file's seek table, and the second uses it.
  std::vector<uint64_t> tables(roll(0, 9) ? 1024 : 64);
  seek_store = SeekStore(reinterpret_cast<uint8_t*>(tables.data()), 8 * tables.size());
  limit_vectors(0);
  const auto portable = run(request, Stores::kCached);
  for (const int bits : {256, 512}) {
    limit_vectors(bits);
    check(run(request, roll.flag() ? Stores::kCached : Stores::kBypassing) == portable);
  }
  use_cache(roll);
  return 0;
}
