#include <dlfcn.h>
#include <pmix.h>

#include <cstdlib>
#include <future>

#include "base/errors.hpp"
#include "rendezvous/methods/board.hpp"

namespace hocket::detail::meeting {

namespace {

/// Loaded only under a launcher that needs it, so that no other program depends on it.
class PmixLibrary {
  void* handle_ = load();  // Never unloaded: it has threads and exit handlers of its own.

 public:
  decltype(&PMIx_Init) init = find<decltype(PMIx_Init)>("PMIx_Init");
  decltype(&PMIx_Finalize) finalize = find<decltype(PMIx_Finalize)>("PMIx_Finalize");
  decltype(&PMIx_Put) put = find<decltype(PMIx_Put)>("PMIx_Put");
  decltype(&PMIx_Commit) commit = find<decltype(PMIx_Commit)>("PMIx_Commit");
  decltype(&PMIx_Fence_nb) start_fence = find<decltype(PMIx_Fence_nb)>("PMIx_Fence_nb");
  decltype(&PMIx_Get) get = find<decltype(PMIx_Get)>("PMIx_Get");
  decltype(&PMIx_Error_string) error_text = find<decltype(PMIx_Error_string)>("PMIx_Error_string");

 private:
  static void* load() {
    // Global, because some builds have plug-ins that expect its symbols to be there.
    for (const char* name : {"libpmix.so.2", HOCKET_PMIX_FOLDER "/libpmix.so.2"}) {
      if (void* handle = dlopen(name, RTLD_NOW | RTLD_GLOBAL)) {
        return handle;
      }
    }
    fail(ErrorCode::unsupported,
         "this launcher needs PMIx: {}; install it, or set MASTER_ADDR, MASTER_PORT and "
         "HOCKET_INIT_METHOD=env://",
         dlerror());
  }

  template <class Function>
  Function* find(const char* name) const {
    void* symbol = dlsym(handle_, name);
    if (symbol == nullptr) {
      fail(ErrorCode::unsupported, "libpmix.so.2 has no {}", name);
    }
    return reinterpret_cast<Function*>(symbol);
  }
};

class PmixBoard : public Board {
 public:
  explicit PmixBoard(const Participant& self) : self_(self) {
    check(pmix_.init(&process_, nullptr, 0), "start");
  }

  ~PmixBoard() override { pmix_.finalize(nullptr, 0); }

  void share(const std::string& text) override {
    key_ = fmt::format("hocket.{}", ++round_);
    if (!text.empty()) {
      std::string copy = text;
      pmix_value_t value{.type = PMIX_STRING};
      value.data.string = copy.data();
      check(pmix_.put(PMIX_GLOBAL, key_.c_str(), &value), "store a value");
    }
    check(pmix_.commit(), "publish a value");
    fence();
  }

  std::string read(int rank) override {
    pmix_proc_t owner = process_;
    owner.rank = static_cast<pmix_rank_t>(rank);
    pmix_value_t* value = nullptr;
    check(pmix_.get(&owner, key_.c_str(), nullptr, 0, &value), "read a value");
    std::string text;
    if (value->type == PMIX_STRING && value->data.string != nullptr) {
      text = value->data.string;
      std::free(value->data.string);
    }
    std::free(value);
    return text;
  }

 private:
  /// The blocking fence has no timeout that every server honours.
  void fence() {
    using Outcome = std::promise<pmix_status_t>;
    static const pmix_info_t collect{.key = PMIX_COLLECT_DATA,
                                     .value = {.type = PMIX_BOOL, .data = {.flag = true}}};
    auto* outcome = new Outcome;  // The callback owns it, as it may come after the deadline.
    std::future<pmix_status_t> status = outcome->get_future();
    const pmix_op_cbfunc_t finish = [](pmix_status_t result, void* promise) {
      std::unique_ptr<Outcome>(static_cast<Outcome*>(promise))->set_value(result);
    };
    if (const pmix_status_t started = pmix_.start_fence(nullptr, 0, &collect, 1, finish, outcome);
        started != PMIX_SUCCESS) {
      finish(started == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : started, outcome);
    }
    while (status.wait_for(self_.deadline() - Clock::now()) != std::future_status::ready) {
      if (Clock::now() >= self_.deadline()) {
        fail_in_barrier(self_);
      }
    }
    check(status.get(), "wait for the other ranks");
  }

  void check(pmix_status_t status, std::string_view action) const {
    if (status != PMIX_SUCCESS) {
      fail(ErrorCode::rendezvous, "PMIx cannot {}: {}", action, pmix_.error_text(status));
    }
  }

  const Participant& self_;
  PmixLibrary pmix_;
  pmix_proc_t process_{};
  int round_ = 0;
  std::string key_;
};

}  // namespace

std::unique_ptr<Board> open_pmix(const Participant& self) {
  return std::make_unique<PmixBoard>(self);
}

}  // namespace hocket::detail::meeting
