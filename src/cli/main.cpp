// The command line. CLI11 is slow to compile, so it stays in this file.

#include <CLI/CLI.hpp>
#include <filesystem>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "cli/bench.hpp"
#include "cli/doctor.hpp"
#include "cli/mpi_library.hpp"
#include "cli/run_job.hpp"
#include "cli/status/status.hpp"
#include "rendezvous/settings.hpp"

namespace hocket::cli {

namespace {

using Words = std::vector<std::string>;

constexpr int usage_status = 2;
constexpr int most_ranks = 1 << 16;
/// Tells a copy of this program that it is one of the ranks that -n asked for.
constexpr const char* as_rank_flag = "--as-rank";

/// Adds an option whose text goes through `parse`. What that throws becomes a usage error.
template <class Value, class Parse>
CLI::Option* add_parsed(CLI::App& command, const std::string& names, const std::string& type,
                        Value& value, Parse parse, const std::string& help) {
  const auto store = [&value, parse, names](const std::string& text) {
    try {
      value = parse(text);
    } catch (const Error& error) {
      const std::string_view reason = error.what();
      throw CLI::ValidationError(names, std::string(reason.substr(reason.find(' ') + 1)));
    }
  };
  return command.add_option_function<std::string>(names, store, help)->type_name(type);
}

auto whole_number(int least, int most) {
  return [=](const std::string& text) {
    const std::optional<std::int64_t> number = detail::parse_integer(text);
    if (!number || *number < least || *number > most) {
      detail::refuse("got \"{}\", expected a whole number from {} to {}", text, least, most);
    }
    return static_cast<int>(*number);
  };
}

CLI::Option* add_ranks_option(CLI::App& command, Job& job, const std::string& help) {
  return add_parsed(command, "-n,--np,--nproc-per-node,--nproc_per_node", "N", job.ranks,
                    whole_number(1, most_ranks), help);
}

CLI::App& add_run(CLI::App& app, Job& job) {
  CLI::App& run = *app.add_subcommand("run", "Start the ranks of a job on this host");
  add_ranks_option(run, job, "How many ranks to start (also -np)")->required();
  run.add_flag("--tag-output", job.tag_output, "Put the rank before each line of output");
  run.add_flag("--keep-going", job.keep_going, "Leave the other ranks running when one fails");
  add_parsed(
      run, "--restarts", "N", job.restarts, whole_number(0, std::numeric_limits<int>::max()),
      "Replace a failed rank, or else start the job again, up to N times in all (default 0)");
  run.add_flag("--summary", job.summary,
               "At the end, show how long each rank waited, and for whom");
  run.add_flag_callback("--no-bind", [&job] { job.bind = false; }, "Do not bind ranks to cores");
  add_parsed(run, "--grace", "SECONDS", job.grace_seconds, whole_number(0, 86'400),
             "How long ranks get to end before they are made to (default 3)");
  run.footer("The program and its arguments follow the options: hocket run -n 4 ./train --fast");
  return run;
}

CLI::App& add_bench(CLI::App& app, Bench& bench) {
  CLI::App& command = *app.add_subcommand("bench", "Time an operation over a range of sizes");
  Workload& work = bench.workload;
  constexpr int most = std::numeric_limits<int>::max();
  add_parsed(command, "operation,--operation", "NAME", work.operation, parse_operation,
             "One of " + operation_names() + " (default all_reduce)");
  add_parsed(command, "-b,--minbytes", "SIZE", bench.min_bytes, parse_size,
             "The first size (default 8)");
  add_parsed(command, "-e,--maxbytes", "SIZE", bench.max_bytes, parse_size,
             "The last size (default 64M)");
  CLI::Option* factor =
      add_parsed(command, "-f,--stepfactor", "N", bench.step_factor, whole_number(2, 1 << 20),
                 "Multiply the size by this (default 2)");
  add_parsed(command, "-i,--stepbytes", "SIZE", bench.step_bytes, parse_size,
             "Add this to the size instead")
      ->excludes(factor);
  add_parsed(command, "-d,--datatype,--dtype", "NAME", work.dtype, parse_dtype,
             "The dtype (default float32)");
  add_parsed(command, "-o,--op", "NAME", work.op, parse_reduce_op, "The reduction (default sum)");
  add_parsed(command, "-r,--root", "RANK", work.root, whole_number(0, most),
             "The root (default: each rank in turn)");
  add_parsed(command, "--iters", "N", bench.iterations, whole_number(1, most),
             "Timed calls per size (default: enough for 20 ms)");
  add_parsed(command, "-w,--warmup_iters", "N", bench.warmup_iterations, whole_number(0, most),
             "Calls before those (default 2)");
  command
      .add_option("--channel", bench.channel,
                  "auto, shm, tcp, rdma, gloo or nccl (default: HOCKET_CHANNEL)")
      ->type_name("NAME");
  command.add_flag("--shared", work.shared, "Take the buffers from shared_empty");
  command.add_flag("--json", bench.json, "Print JSON instead of a table");
  command.callback([&command, &bench] {
    // One size alone moves the other out of its way.
    if (command.count("--maxbytes") == 0) {
      bench.max_bytes = std::max(bench.min_bytes, bench.max_bytes);
    } else if (command.count("--minbytes") == 0) {
      bench.min_bytes = std::min(bench.min_bytes, bench.max_bytes);
    } else if (bench.min_bytes > bench.max_bytes) {
      throw CLI::ValidationError("--minbytes",
                                 fmt::format("got {}, expected at most --maxbytes, which is {}",
                                             bench.min_bytes, bench.max_bytes));
    }
  });
  return command;
}

/// Moves the program and its arguments out of `words`, so that CLI11 cannot reinterpret them.
Words take_command(Words& words, const CLI::App& run) {
  auto word = words.begin() + 1;
  while (word != words.end() && word->starts_with('-') && *word != "--") {
    const CLI::Option* option = run.get_option_no_throw(*word == "-np" ? "-n" : *word);
    const bool takes_value = option != nullptr && option->get_expected_min() > 0;
    word += takes_value && word + 1 != words.end() ? 2 : 1;
  }
  Words command(word != words.end() && *word == "--" ? word + 1 : word, words.end());
  words.erase(word, words.end());
  return command;
}

int run_command_line(Words words) {
  CLI::App app("Collectives for multi-process training jobs", "hocket");
  app.set_version_flag("--version", "hocket " HOCKET_VERSION);
  app.require_subcommand(0, 1);
  Job job;
  CLI::App& run = add_run(app, job);
  bool with_mpi = false;
  run.add_flag("--mpi", with_mpi, "Give an MPI program hocket in place of MPICH");
  CLI::App& mpi =
      *app.add_subcommand("mpi", "Become one rank of an MPI program, under another launcher");
  mpi.footer("The program and its arguments follow: mpiexec -n 4 hocket mpi ./solver --fast");
  Bench settings;
  CLI::App& bench = add_bench(app, settings);
  CLI::App& doctor =
      *app.add_subcommand("doctor", "Show how the ranks of a job find and reach each other");
  CLI::App& status = *app.add_subcommand("status", "Show who waits for whom in a running job");
  std::optional<int> pid;
  bool as_json = false;
  add_parsed(status, "pid", "PID", pid, whole_number(1, std::numeric_limits<int>::max()),
             "A rank or its launcher (default: all your jobs on this host)");
  status.add_flag("--json", as_json, "Print JSON instead of text");
  bool is_rank = false;
  for (CLI::App* command : {&bench, &doctor}) {
    add_ranks_option(*command, job, "Start this many ranks (default: join the launcher's job)");
    command->add_flag(as_rank_flag, is_rank)->group("");
  }

  if (!words.empty() && (words.front() == "run" || words.front() == "mpi")) {
    job.command = take_command(words, words.front() == "run" ? run : mpi);
  }
  std::ranges::replace(words, std::string("-np"), std::string("-n"));
  try {
    app.parse(Words(words.rbegin(), words.rend()));
    if ((run.parsed() || mpi.parsed()) && job.command.empty()) {
      throw CLI::RequiredError("A program to run");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : usage_status;
  }

  if (mpi.parsed()) {
    return run_with_mpi(job.command);
  }
  if (run.parsed()) {
    if (with_mpi) {
      export_mpi_library();
    }
    return run_job(job);
  }
  if (status.parsed()) {
    return run_status(pid, as_json);
  }
  if (!bench.parsed() && !doctor.parsed()) {
    std::cerr << app.help();
    return usage_status;
  }
  if (bench.count("-n") + doctor.count("-n") > 0 && !is_rank) {
    detail::resolve_settings({.channel = settings.channel});  // One error, not one per rank.
    job.command = {std::filesystem::read_symlink("/proc/self/exe"), words.front(), as_rank_flag};
    job.command.insert(job.command.end(), words.begin() + 1, words.end());
    return run_job(job);
  }
  return bench.parsed() ? run_bench(settings) : run_doctor();
}

}  // namespace

}  // namespace hocket::cli

int main(int argc, char** argv) {
  try {
    return hocket::cli::run_command_line({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    // Not a warning, which would be lost at exit if the reader is slow.
    const std::string_view reason = error.what();
    fmt::print(stderr, "{}{}\n", reason.starts_with("hocket: ") ? "" : "hocket: ", reason);
    return 1;
  }
}
