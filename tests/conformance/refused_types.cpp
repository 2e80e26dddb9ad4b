// Compiled once for each MISTAKE, to see that the compiler says why in a sentence.

#include <hocket/hocket.hpp>
#include <string>
#include <vector>

struct Point {
  float x;
  float y;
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
#endif
}
