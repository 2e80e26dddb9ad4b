#pragma once

#include <list>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "rendezvous/launchers/reports.hpp"

namespace hocket::cli {

/// Takes the reports of the job whose variables have been exported. It never blocks.
class FrontDesk {
 public:
  FrontDesk() : listener_(detail::listen_on(detail::launchers_desk())) {}

  /// Readable when a report is on its way.
  [[nodiscard]] int fd() const { return listener_.get(); }
  [[nodiscard]] bool awaits_more() const { return !callers_.empty(); }
  /// All that a process has reported is here by the time that it has ended.
  std::vector<detail::Report> take_reports();

 private:
  struct Caller {
    detail::Descriptor socket;
    std::string bytes;
  };

  detail::Descriptor listener_;
  std::list<Caller> callers_;
};

}  // namespace hocket::cli
