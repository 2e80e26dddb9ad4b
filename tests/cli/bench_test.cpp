#include "cli/bench.hpp"

#include "shell.hpp"

namespace hocket::test {
namespace {

/// Prints a Python expression of `report`, the JSON, and of `rows`, its results.
std::string bench_json(const std::string& arguments, const std::string& expression) {
  return output_of("hocket bench --json --iters 3 " + arguments +
                   " | python3 -c 'import json, sys; report = json.load(sys.stdin); "
                   "rows = report[\"results\"]; print(" +
                   expression + ")'");
}

TEST(Bench, ChecksEveryOperationAndScalesItsBusBandwidth) {
  for (const auto& [operation, expected] :
       std::map<std::string, std::string>{{"all_reduce", "3072 1.33"},
                                          {"reduce -r 2", "3072 1.0"},
                                          {"broadcast", "3072 1.0"},
                                          {"gather", "1024 0.67"},
                                          {"scatter", "1024 0.67"},
                                          {"AllGather", "1024 0.67"},
                                          {"reduce-scatter", "1024 0.67"},
                                          {"alltoall", "1024 0.67"},
                                          {"sendrecv", "3072 1.0"}}) {
    EXPECT_EQ(
        bench_json(
            "-n 3 -b 12K -e 12K " + operation,
            R"(*("{count} {0:.3} {wrong}".format(round(row["busbw"] / row["algbw"], 2), **row) for row in rows))"),
        expected + " 0\n")
        << operation;
  }
}

TEST(Bench, TakesAnyDtypeOpAndChannel) {
  for (const std::string arguments :
       {"-d bf16 -o avg", "-d half -o prod --channel TCP", "-d int8 -o avg", "-d bool -o min",
        "-d complex128 -o avg", "-d uint64 -o bit_xor --shared", "-d float8_e4m3 all_gather",
        "barrier"}) {
    EXPECT_THAT(output_of("hocket bench -n 3 --iters 1 -b 64K -e 64K " + arguments),
                ContainsRegex("algbw +busbw +#wrong\n.*\n.* 0\n$"))
        << arguments;
  }
}

TEST(Bench, StepsThroughSizes) {
  const std::string sizes = R"(report["ranks"], *(row["bytes"] for row in rows))";
  EXPECT_EQ(bench_json("-b 8 -e 1KiB -f 8", sizes), "1 8 64 512\n");
  EXPECT_EQ(bench_json("-np 2 -b 0 -e 8 -i 4", sizes), "2 0 4 8\n");
}

TEST(Bench, JoinsALaunchersJob) {
  EXPECT_THAT(output_of("hocket run -n 2 hocket bench -e 8"),
              testing::StartsWith("# hocket bench: all_reduce in a world of 2\n"));
}

TEST(Bench, RefusesBadArguments) {
  for (const auto& [arguments, message] : std::map<std::string, std::string>{
           {"-b 2M -e 1M", "--minbytes: got 2097152, expected at most"},
           {"-e lots", "got \"lots\", expected a whole number of bytes"},
           {"-d float33", "float33"},
           {"scan", "got \"scan\", expected one of all_reduce, "},
           {"-n 2 --channel udp", "udp"},
           {"-n 2 broadcast -r 2", "root"},
           {"-n 2 -o bit_and", "bit_and"}}) {
    const Outcome outcome = shell("hocket bench " + arguments);
    EXPECT_NE(outcome.status, 0) << arguments;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST(Bench, ReadsSizesAsPeopleTypeThem) {
  EXPECT_EQ(cli::parse_size("8"), 8);
  EXPECT_EQ(cli::parse_size(" 64 kb "), 64 << 10);
  EXPECT_EQ(cli::parse_size("1.5MiB"), 3 << 19);
  EXPECT_EQ(cli::parse_size("8G"), 8LL << 30);
  for (const char* text : {"", "K", "-1", "1.5", "1x", "nan", "1e30"}) {
    EXPECT_THROW(cli::parse_size(text), Error) << text;
  }
}

TEST(Bench, NoticesWrongElements) {
  for (const DType dtype : {DType::int8, DType::float16, DType::bfloat16, DType::complex128}) {
    const Tensor result = Tensor::empty({5000}, dtype);
    const auto pattern = cli::Pattern::reduced(dtype, ReduceOp::avg, 3);
    pattern.fill(result);
    EXPECT_EQ(pattern.count_wrong(result.narrow(0, 1500, 3000), 1500), 0);
    EXPECT_GT(pattern.count_wrong(result, 1), 2500);
    static_cast<std::byte*>(result.data_ptr())[4999 * element_size(dtype)] ^= std::byte{4};
    EXPECT_EQ(pattern.count_wrong(result, 0), 1);
  }
}

}  // namespace
}  // namespace hocket::test
