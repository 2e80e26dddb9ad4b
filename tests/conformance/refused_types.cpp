// Compiled once for each MISTAKE, to see that the compiler says why in a sentence.

#include <hocket/hocket.hpp>
#include <span>
#include <string>
#include <vector>

struct Point {
  float x;
  float y;
};

struct View {
  std::span<float> items;
  operator hocket::Buffer() const { return items; }
};

void call(hocket::Communicator& world, std::vector<Point>& points, std::vector<std::string>& texts,
          std::vector<bool>& bits) {
  world.all_gather(points, hocket::resized(points));
  world.all_to_all(texts, hocket::resized(texts));
  world.send(bits.size(), 0);
#if MISTAKE == 1
  world.send(bits, 0);
#elif MISTAKE == 2
  world.all_reduce(points);
#elif MISTAKE == 3
  world.send(texts, 0);
#elif MISTAKE == 4
  world.recv(hocket::resized(points[0]), 0);
#elif MISTAKE == 5
  world.reduce_scatter(points, points[0]);
#elif MISTAKE == 6
  world.send(View{}, 0);
#elif MISTAKE == 7
  world.reduce(points[0].x, points[0].y);
#elif MISTAKE == 8
  int count = 0;
  int total = 0;
  world.reduce(count, total, [](int a, int b) { return a + b; });
#endif
}
