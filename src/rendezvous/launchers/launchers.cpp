#include "rendezvous/launchers/launchers.hpp"

#include <unistd.h>

#include <filesystem>

#include "base/text.hpp"

namespace hocket::detail::meeting {

namespace {

bool are_equal_numbers(const Given& a, const Given& b) {
  const auto number = parse_integer(a.text);
  return number && number == parse_integer(b.text);
}

/// Whether someone typed this command into the shell of `srun --pty`. The variable is inherited by
/// steps started from there, but their tasks have no terminal. Unlike a script, a shell at a
/// terminal gives each command a process group of its own.
bool is_typed_into_slurm_shell() {
  const std::int64_t task = parse_integer(variable("SLURM_TASK_PID").text).value_or(0);
  std::error_code unreadable;
  return variable("SLURM_PTY_PORT") &&
         std::filesystem::read_symlink("/proc/" + std::to_string(task) + "/fd/0", unreadable)
                 .parent_path() == "/dev/pts" &&
         getpgid(static_cast<pid_t>(task)) != getpgrp();
}

/// Such a shell has the PMI of its own step, which is no sign of a job.
Given variable_of_exchange(const char* name) {
  return is_typed_into_slurm_shell() && !variable("MPI_LOCALNRANKS") ? Given{} : variable(name);
}

/// A batch script and salloc's shell are steps too, with reserved ids, but of a single process.
bool is_slurm_step() {
  constexpr std::int64_t first_reserved_step = 0xfffffff0;
  const std::int64_t step = parse_integer(variable("SLURM_STEP_ID").text).value_or(-1);
  return step >= 0 && step < first_reserved_step && variable("SLURM_PROCID") &&
         !is_typed_into_slurm_shell();
}

}  // namespace

std::vector<Launcher> detect_launchers() {
  using enum Launcher::Exchange;
  std::vector<Launcher> found;
  if (const Given rank = variable("RANK")) {
    const Given size = variable("WORLD_SIZE");
    const Given run = variable("TORCHELASTIC_RUN_ID");
    found.push_back({run && !run.text.starts_with("hocket-") ? "torchrun" : "RANK and WORLD_SIZE",
                     master_address, rank, size,
                     are_equal_numbers(size, variable("LOCAL_WORLD_SIZE"))});
  }
  if (const Given rank = variable("OMPI_COMM_WORLD_RANK")) {
    const Given size = variable("OMPI_COMM_WORLD_SIZE");
    found.push_back({"Open MPI", pmix, rank, size,
                     are_equal_numbers(size, variable("OMPI_COMM_WORLD_LOCAL_SIZE"))});
  }
  const bool slurm_has_one_host = parse_integer(variable("SLURM_STEP_NUM_NODES").text) == 1;
  if (variable_of_exchange("PMI_FD")) {
    const Given size = variable("PMI_SIZE");
    const Given local_size = variable("MPI_LOCALNRANKS");
    const bool is_srun = is_slurm_step() && !local_size;
    found.push_back({is_srun ? "srun" : "MPICH", pmi, variable("PMI_RANK"), size,
                     is_srun ? slurm_has_one_host : are_equal_numbers(size, local_size)});
  }
  if (is_slurm_step()) {
    found.push_back({"srun", variable("PMIX_RANK") ? pmix : slurm_step, variable("SLURM_PROCID"),
                     variable("SLURM_STEP_NUM_TASKS"), slurm_has_one_host});
  }
  return found;
}

std::string sign_of_other_ranks() {
  // Unlike an image or a job template, torchrun and `hocket run` set this beside WORLD_SIZE.
  if (variable("RANK") && are_equal_numbers(variable("ROLE_WORLD_SIZE"), variable("WORLD_SIZE"))) {
    return {};
  }
  for (const Given& size : {variable("OMPI_COMM_WORLD_SIZE"), variable_of_exchange("PMI_SIZE"),
                            is_slurm_step() ? variable("SLURM_STEP_NUM_TASKS") : Given()}) {
    if (size) {
      return parse_integer(size.text) == 1 ? "" : size.name + " is " + size.text;
    }
  }
  for (const char* name : {"PMI_PORT", "PMIX_RANK", "PALS_RANKID"}) {  // These come with no size.
    if (variable_of_exchange(name)) {
      return std::string(name) + " is set";
    }
  }
  return {};
}

bool agent_holds_master_port() {
  const std::string value = normalized(variable("TORCHELASTIC_USE_AGENT_STORE").text);
  return value == "true" || value == "1";
}

}  // namespace hocket::detail::meeting
