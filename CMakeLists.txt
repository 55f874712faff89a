cmake_minimum_required(VERSION 3.21)
project(ctr_infer LANGUAGES CXX)

option(CTR_CUDA "Build the CUDA kernels if nvcc is found" ON)
option(CTR_TESTS "Build the C++ tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
include_directories(csrc)
# GCC 12 reports overlaps that cannot happen inside std::string's operator+.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-psabi>"
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)

add_library(ctr_core STATIC
  csrc/core/attention_mlp.cpp csrc/core/dense.cpp csrc/core/dispatch.cpp csrc/core/fields.cpp
  csrc/core/ids.cpp csrc/core/pack.cpp csrc/core/recurrence.cpp)

# The kernels are one source, compiled once for each instruction set that dispatch.cpp may choose.
# They unroll what they want unrolled, so -O3 would only add to their size. They also order their
# operations to spare registers, which GCC's -ftree-ter would undo.
function(add_instruction_set name lanes)
  add_library(ctr_${name} OBJECT ${PROJECT_SOURCE_DIR}/csrc/core/simd/table.cpp)
  target_compile_definitions(ctr_${name} PRIVATE CTR_ISA=${name} CTR_ISA_NAME="${name}" CTR_LANES=${lanes})
  target_compile_options(ctr_${name} PRIVATE $<$<CONFIG:Release>:-O2> -ffp-contract=fast -fno-exceptions
    -fno-math-errno $<$<CXX_COMPILER_ID:GNU>:-fno-tree-ter> ${ARGN})
  target_sources(ctr_core PRIVATE $<TARGET_OBJECTS:ctr_${name}>)
endfunction()

add_instruction_set(portable 4)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx512 -DCTR_AVX512 -mavx512f -mavx512dq -mavx512bw -mfma)
  add_instruction_set(avx2 8 -DCTR_AVX2 -mavx2 -mfma)
  add_instruction_set(avx512 16 ${avx512})
  add_instruction_set(avx512vnni 16 ${avx512} -DCTR_VNNI -mavx512vnni)
  add_instruction_set(avx512zen 16 ${avx512} -DCTR_VNNI -mavx512vnni -DCTR_SPARE_ADDERS)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_instruction_set(neon 4 -DCTR_NEON)
endif()

include(csrc/cuda/library.cmake)

add_library(ctr_infer_ort MODULE csrc/ort/operators.cpp)
target_link_libraries(ctr_infer_ort PRIVATE ctr_cuda ctr_core ${CMAKE_DL_LIBS})
if(NOT APPLE)
  target_link_options(ctr_infer_ort PRIVATE
    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/csrc/ort/exports.map" "LINKER:-z,nodelete")
endif()

if(SKBUILD)
  set(PYBIND11_FINDPYTHON ON)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_native NO_EXTRAS csrc/python/ids.cpp csrc/python/module.cpp)
  target_link_libraries(_native PRIVATE ctr_cuda ctr_core)
  install(TARGETS _native DESTINATION ctr_infer)
  install(TARGETS ctr_core ctr_cuda ctr_infer_ort DESTINATION ctr_infer/lib)
  # The torch binding is compiled on the user's machine, against ctr_core and ctr_cuda.
  install(FILES csrc/torch/call.h csrc/torch/operators.cpp DESTINATION ctr_infer/lib/torch)
  install(FILES csrc/cuda/kernels.h DESTINATION ctr_infer/lib/cuda)
  install(FILES csrc/core/activation.h csrc/core/attention_mlp.h csrc/core/heap_host.h
    csrc/core/host.h csrc/core/matrix.h csrc/core/recurrence.h DESTINATION ctr_infer/lib/core)
else()
  install(TARGETS ctr_infer_ort DESTINATION lib)
endif()

if(CTR_TESTS)
  add_subdirectory(tests/csrc)
endif()
