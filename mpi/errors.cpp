// Error codes, their texts and their handlers.

#include <cstring>
#include <map>

#include "work.hpp"

namespace hocket::mpi {

namespace {

constexpr int class_bits = 8;
constexpr std::size_t texts_kept = 1024;

struct Codes {
  std::map<int, std::string> texts;  // Of the latest failures, and what the program has added.
  std::array<int, texts_kept> latest{};
  unsigned failures = 0;
  std::vector<int> added_classes;  // Of each code after MPI_ERR_LASTCODE.
  int last_class = MPI_ERR_LASTCODE;
};

auto& codes = *new Codes;  // Never destroyed, as MPI_Finalize may run during exit.

[[maybe_unused]] const bool has_handlers = [] {
  for (const int handle : {MPI_ERRORS_ARE_FATAL, MPI_ERRORS_RETURN, MPI_ERRORS_ABORT}) {
    Table<Errhandler>::give(std::make_shared<Errhandler>(), handle);
  }
  return true;
}();

int class_of(ErrorCode code) {
  static const auto* classes =
      new std::map<ErrorCode, int>{{ErrorCode::invalid_argument, MPI_ERR_ARG},
                                   {ErrorCode::unsupported, MPI_ERR_UNSUPPORTED_OPERATION},
                                   {ErrorCode::mismatch, MPI_ERR_NOT_SAME},
                                   {ErrorCode::peer_failed, MPI_ERR_PROC_ABORTED},
                                   {ErrorCode::aborted, MPI_ERR_PROC_ABORTED}};
  return classes->contains(code) ? classes->at(code) : MPI_ERR_OTHER;
}

int class_of(int code) {
  const std::lock_guard lock(state_mutex);
  require(code >= 0 && code - MPI_ERR_LASTCODE <= std::ssize(codes.added_classes), MPI_ERR_ARG,
          "{} is no error code", code);
  return code > MPI_ERR_LASTCODE ? codes.added_classes[code - MPI_ERR_LASTCODE - 1]
                                 : code % (1 << class_bits);
}

std::string text_of(int code) {
  const int error_class = class_of(code);
  const std::lock_guard lock(state_mutex);
  if (codes.texts.contains(code) || code > MPI_ERR_LASTCODE) {
    return codes.texts[code];
  }
  return code == MPI_SUCCESS ? "No error" : fmt::format("An MPI error of class {}", error_class);
}

void call_handler(Comm* comm, int code) {
  const std::shared_ptr<Errhandler> handler = comm != nullptr ? comm->handler() : nullptr;
  if (handler && handler->function != nullptr) {
    MPI_Comm handle = comm->handle;
    handler->function(&handle, &code);
  } else if (!handler || handler->is_fatal()) {
    end_process(comm, text_of(code), 1, class_of(code));
  }
}

[[noreturn]] void refuse_as_out() {
  fail(MPI_ERR_UNSUPPORTED_OPERATION, "this call is outside hocket's subset of MPI");
}

}  // namespace

int write_text(std::string_view text, char* out, int room) {
  require_pointer(out, "value");
  const std::size_t length = text.copy(out, room - 1);
  out[length] = '\0';
  return static_cast<int>(length);
}

Failure current_failure(Comm* comm) {
  Failure failure;
  try {
    throw;
  } catch (const Failure& own) {
    failure = own;
  } catch (const Error& error) {
    failure = {class_of(error.code()), error.what() + std::strlen("hocket: "), {}, true};
    if (comm != nullptr && error.code() > ErrorCode::unsupported) {
      comm->has_failed = true;
    }
  } catch (const std::bad_alloc&) {
    failure = {MPI_ERR_NO_MEM, "out of memory"};
  } catch (const std::exception& error) {
    failure.text = error.what();
  }
  failure.comm = failure.comm || comm == nullptr ? failure.comm : comm->shared_from_this();
  return failure;
}

int code_of(const Failure& failure) {
  const std::lock_guard lock(state_mutex);
  const unsigned number = codes.failures++;
  int& code = codes.latest[number % texts_kept];
  codes.texts.erase(code);
  code = failure.error_class + static_cast<int>((1 + (number % (1U << 20U))) << class_bits);
  codes.texts[code] = failure.text;
  return code;
}

int handle_failure(const char* call, MPI_Comm comm) {
  Failure failure = current_failure(Table<Comm>::find(comm));
  failure.text = fmt::format("hocket: {}: {}", call, failure.text);
  const int code = code_of(failure);
  // By the standard, the tools interface calls no handler.
  if (!std::string_view(call).starts_with("MPI_T_")) {
    call_handler(failure.comm ? failure.comm.get() : Table<Comm>::find(MPI_COMM_SELF), code);
  }
  if (std::string_view(call) == "MPI_Finalize") {
    print_line(failure.text);  // Few programs look at its result.
  }
  return code;
}

int* last_used_class() { return &codes.last_class; }

std::shared_ptr<Errhandler> Comm::handler() const {
  const std::lock_guard lock(state_mutex);
  return errhandler ? errhandler : Table<Comm>::at(MPI_COMM_WORLD).errhandler;
}

void Error_class(int code, int* error_class) { *error_class = class_of(code); }

void Error_string(int code, char* text, int* length) {
  *length = write_text(text_of(code), text, MPI_MAX_ERROR_STRING);
}

void Add_error_class(int* error_class) {
  const std::lock_guard lock(state_mutex);
  *error_class = MPI_ERR_LASTCODE + 1 + static_cast<int>(codes.added_classes.size());
  codes.added_classes.push_back(codes.last_class = *error_class);
}

void Add_error_code(int error_class, int* code) {
  require(class_of(error_class) == error_class, MPI_ERR_ARG, "{} is no error class", error_class);
  const std::lock_guard lock(state_mutex);
  codes.added_classes.push_back(error_class);
  *code = MPI_ERR_LASTCODE + static_cast<int>(codes.added_classes.size());
}

void Add_error_string(int code, const char* text) {
  require(class_of(code) >= 0 && code > MPI_ERR_LASTCODE, MPI_ERR_ARG, "{} is predefined", code);
  const std::lock_guard lock(state_mutex);
  codes.texts[code] = text;
}

void Comm_create_errhandler(MPI_Comm_errhandler_function* function, MPI_Errhandler* handler) {
  require(function != nullptr, MPI_ERR_ARG, "the function is a null pointer");
  *handler = Table<Errhandler>::give(std::make_shared<Errhandler>(function));
}

void Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler handler) {
  const std::lock_guard lock(state_mutex);
  comm_at(comm).errhandler = Table<Errhandler>::at(handler).shared_from_this();
}

void Comm_get_errhandler(MPI_Comm comm, MPI_Errhandler* handler) {
  *handler = Table<Errhandler>::give(comm_at(comm).handler());
}

void Comm_call_errhandler(MPI_Comm comm, int code) { call_handler(&comm_at(comm), code); }

void Errhandler_free(MPI_Errhandler* handler) { Table<Errhandler>::take_back(handler); }

// No file can be open.
MPI_Fint File_c2f(MPI_File /*file*/) { return 0; }
MPI_File File_f2c(MPI_Fint /*file*/) { return MPI_FILE_NULL; }

}  // namespace hocket::mpi

#include "entries/errors.inc"
