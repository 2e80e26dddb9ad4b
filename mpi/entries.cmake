# Writes a C entry point for each prototype in MPICH's header. That of MPI_Comm_rank calls the
# function Comm_rank, and goes in entries/NAME.inc for the source that defines it. One function
# serves a call's large-count twin too and, if it takes a Work, its I and _init forms.

# Calls that are outside the subset. They give MPI_ERR_UNSUPPORTED_OPERATION.
set(mpi_out
  "Win_.*" "R?[Pp]ut" "R?[Gg]et" ".*[Aa]ccumulate" Fetch_and_op Compare_and_swap
  "File_.*" Register_datarep
  "Comm_(spawn.*|accept|connect|join)" ".*_port" "(Lookup|Publish|Unpublish)_name"
  "Intercomm_.*" "Comm_remote_.*" "Session_.*" Group_from_session_pset Comm_create_from_group
  "P(send|recv)_init" "Pready.*" Parrived "I?[Nn]eighbor_all.*" "Grequest_.*" "Status_.*f08.*"
  "T_.*" "MPIX_.*")

# Calls that are another under an old or second name.
set(mpi_same
  Attr_put=Comm_set_attr Attr_get=Comm_get_attr Attr_delete=Comm_delete_attr
  Keyval_create=Comm_create_keyval Keyval_free=Comm_free_keyval Type_free_keyval=Comm_free_keyval
  Type_create_keyval=Comm_create_keyval
  Errhandler_create=Comm_create_errhandler Errhandler_get=Comm_get_errhandler
  Errhandler_set=Comm_set_errhandler Address=Get_address Type_hvector=Type_create_hvector
  Type_hindexed=Type_create_hindexed Type_struct=Type_create_struct Rsend=Send Irsend=Send
  Comm_disconnect=Comm_free Comm_idup=Comm_dup Comm_idup_with_info=Comm_dup_with_info
  MPIX_Query_cuda_support=Query_gpus MPIX_Query_ze_support=Query_gpus
  MPIX_Query_hip_support=Query_gpus)

# Sets `body` for the call `name`, which `function` implements as its `kind` says.
function(hocket_mpi_body name parameters function kind)
  set(comm MPI_COMM_NULL)
  set(status MPI_STATUS_IGNORE)
  string(REPLACE "," ";" parameters "${parameters}")
  foreach(parameter IN LISTS parameters)
    if(NOT parameter MATCHES "^ ?(.*[ *])([a-z_0-9]+)(\\[.*)? ?$")
      continue()
    endif()
    string(STRIP "${CMAKE_MATCH_1}${CMAKE_MATCH_3}" type)
    set(argument ${CMAKE_MATCH_2})
    if(type MATCHES "^(const )?(int|char|MPI_[A-Za-z]+) \\*$" AND
       NOT argument MATCHES "^(argc|value)$")
      string(APPEND checks "require_pointer(${argument}, \"${argument}\"); ")
    endif()
    if(type STREQUAL "MPI_Comm" AND comm STREQUAL "MPI_COMM_NULL")
      set(comm ${argument})
    endif()
    if(type MATCHES "^MPI_(Comm|Datatype|Op)$")
      string(APPEND holding "held.objects.push_back(Table<${CMAKE_MATCH_1}>::hold(${argument})); ")
    elseif(type MATCHES "\\[")
      # An array that this rank does not use may be anything.
      set(is_used true)
      if(parameters MATCHES "int root")
        set(is_used "root == comm_at(comm).rank")
      elseif(argument MATCHES "^s")
        set(is_used "sendbuf != MPI_IN_PLACE")
      endif()
      string(APPEND holding "${argument} = held.copy(${argument}, comm, ${is_used}); ")
    endif()
    if(kind STREQUAL "work" AND argument STREQUAL "status")
      set(status status)
    elseif(kind STREQUAL "work" AND argument STREQUAL "request")
      set(has_request ON)
    elseif(NOT (name MATCHES "_init(_c)?$" AND argument STREQUAL "info"))
      list(APPEND arguments ${argument})
    endif()
  endforeach()
  list(JOIN arguments ", " arguments)

  set(action "${function}(${arguments})")
  set(step "(Work& work) { ${function}(work, ${arguments}); }")
  if(kind STREQUAL "out")
    set(checks "")
    set(action "refuse_as_out()")
  elseif(kind STREQUAL "work" AND name MATCHES "_init(_c)?$")
    if(NOT function MATCHES "^(.?[Ss]end|Recv)$")
      string(APPEND holding "comm = held.own_copy_of(comm); ")
    endif()
    set(action "Held held; ${holding}persist(request, std::move(held), [=]${step})")
  elseif(has_request)
    set(action "begin(request, [&]${step})")
  elseif(kind STREQUAL "work")
    set(action "perform(${status}, [&]${step})")
  endif()
  if(NOT kind STREQUAL "value")
    set(action "enter(\"${name}\", ${comm}, [&] { ${checks}${action}; })")
  endif()
  set(body "using namespace hocket::mpi; return ${action};" PARENT_SCOPE)
endfunction()

function(hocket_write_mpi_entries)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  foreach(source IN LISTS ARGN)
    file(READ ${source} text)
    string(REGEX MATCHALL "\n[A-Za-z_]+ [A-Z][a-z_0-9]+\\((Work&)?" definitions "${text}")
    foreach(definition IN LISTS definitions)
      string(REGEX MATCH "([A-Za-z_]+) ([A-Za-z_0-9]+)\\((Work&)?" _ "${definition}")
      set(home_of_${CMAKE_MATCH_2} ${source})
      if(CMAKE_MATCH_3)
        set(kind_of_${CMAKE_MATCH_2} work)
      elseif(NOT CMAKE_MATCH_1 STREQUAL "void")
        set(kind_of_${CMAKE_MATCH_2} value)
      endif()
    endforeach()
  endforeach()

  execute_process(COMMAND ${CMAKE_C_COMPILER} -E -P -I${HOCKET_MPICH_INCLUDE_DIR}
                          ${HOCKET_MPICH_INCLUDE_DIR}/mpi.h
                  OUTPUT_VARIABLE header COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "[ \t\n]+" " " header "${header}")
  set(pattern "(int|double|MPI_[A-Za-z]+) (MPIX?_[A-Za-z_0-9]+) ?\\(([^)]*)\\)")
  string(REGEX MATCHALL "${pattern}" prototypes "${header}")
  foreach(prototype IN LISTS prototypes)
    string(REGEX MATCH "${pattern}" _ "${prototype}")
    set(result ${CMAKE_MATCH_1})
    set(name ${CMAKE_MATCH_2})
    set(parameters "${CMAKE_MATCH_3}")
    string(REGEX REPLACE "^MPI_|_[cx]$" "" short ${name})
    string(REGEX REPLACE "_init$" "" function ${short})
    if("${mpi_same}" MATCHES "(^|;)${function}=([A-Za-z_]+)")
      set(function ${CMAKE_MATCH_2})
    elseif(NOT home_of_${function} AND function MATCHES "^I(.)(.*)")
      string(TOUPPER ${CMAKE_MATCH_1} initial)
      set(function ${initial}${CMAKE_MATCH_2})
    endif()
    set(home ${home_of_${function}})
    set(kind "${kind_of_${function}}")
    if(NOT home)
      set(home errors.cpp)
      set(kind out)
      list(JOIN mpi_out "$|^" listed)
      if(NOT short MATCHES "^${listed}$" OR NOT result STREQUAL "int")
        continue() # From a later standard than 4.0.
      endif()
    endif()
    hocket_mpi_body(${name} "${parameters}" ${function} "${kind}")
    if(name MATCHES "^MPI_(Allreduce|Send|Recv)(_c)?$") # Calls between functions would cost a tenth.
      string(APPEND entries_${home} "[[gnu::flatten]] ")
    endif()
    string(APPEND entries_${home} "${result} P${name}(${parameters}) { ${body} }\n"
           "[[gnu::weak, gnu::alias(\"P${name}\")]] ${result} ${name}(${parameters});\n")
  endforeach()

  foreach(source IN LISTS ARGN)
    cmake_path(GET source STEM stem)
    file(CONFIGURE OUTPUT entries/${stem}.inc CONTENT "extern \"C\" {\n${entries_${source}}}\n")
  endforeach()
endfunction()
