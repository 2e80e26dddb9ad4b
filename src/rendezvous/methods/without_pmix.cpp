#include "base/errors.hpp"
#include "rendezvous/methods/board.hpp"

namespace hocket::detail::meeting {

std::unique_ptr<Board> open_pmix(const Participant& /*self*/) {
  fail(ErrorCode::unsupported,
       "this launcher needs PMIx, and hocket was built without it; install libpmix-dev and build "
       "again, or set MASTER_ADDR, MASTER_PORT and HOCKET_INIT_METHOD=env://");
}

}  // namespace hocket::detail::meeting
