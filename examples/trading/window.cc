// Predicts from the last 32 snapshots of an order book: window model.onnx < book.csv

#include <array>
#include <cstdio>
#include <iostream>
#include <sstream>

#include <tael/stream.h>

namespace {

constexpr size_t kBookValues = 20;  // Bid price and size, then ask price and size, at five levels.

void follow_book(tael::Stream& stream) {
  std::array<float, kBookValues + 1> tick{};
  double last_mid = 0;
  std::string line;
  std::getline(std::cin, line);  // The header.
  for (int number = 2; std::getline(std::cin, line); ++number) {
    std::array<double, kBookValues> book{};
    std::ranges::replace(line, ',', ' ');
    std::istringstream cells(line);
    for (double& value : book) cells >> value;
    if (!cells)
      throw std::runtime_error("line " + std::to_string(number) + ": expected 20 numbers");
    const double mid = (book[0] + book[2]) / 2;
    std::ranges::copy(book, tick.begin());
    tick.back() = number == 2 ? 0 : static_cast<float>(mid - last_mid);
    last_mid = mid;

    const float rise = stream.tick(tick)[0].values<float>()[0];
    if (stream.warm()) std::printf("%.3f %.9g\n", mid, rise);
    stream.prepare();  // While the market is quiet.
  }
}

}  // namespace

int main(int count, char** words) try {
  if (count != 2) throw std::runtime_error("usage: window MODEL < BOOK.csv");
  tael::Stream stream(tael::Model::load(words[1]), {.window = 32});
  follow_book(stream);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
