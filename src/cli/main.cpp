// The command line. CLI11 is slow to compile, so it stays in this file.

#include <CLI/CLI.hpp>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "cli/launch.hpp"

namespace hocket::cli {

namespace {

using Words = std::vector<std::string>;

constexpr int usage_status = 2;
constexpr int most_ranks = 1 << 16;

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
  run.add_flag_callback("--no-bind", [&job] { job.bind = false; }, "Do not bind ranks to cores");
  add_parsed(run, "--grace", "SECONDS", job.grace_seconds, whole_number(0, 86'400),
             "How long ranks get to end before they are made to (default 3)");
  run.footer("The program and its arguments follow the options: hocket run -n 4 ./train --fast");
  return run;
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
  const CLI::App& run = add_run(app, job);

  if (!words.empty() && words.front() == "run") {
    job.command = take_command(words, run);
  }
  std::ranges::replace(words, std::string("-np"), std::string("-n"));
  try {
    app.parse(Words(words.rbegin(), words.rend()));
    if (run.parsed() && job.command.empty()) {
      throw CLI::RequiredError("A program to run");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : usage_status;
  }

  if (run.parsed()) {
    return launch(job);
  }
  std::cerr << app.help();
  return usage_status;
}

}  // namespace

}  // namespace hocket::cli

int main(int argc, char** argv) {
  try {
    return hocket::cli::run_command_line({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    hocket::detail::warn(error.what());
    return 1;
  }
}
