# ctr_cuda: the kernels where there is an nvcc for them, and otherwise a library that says so.
# CTR_HAS_CUDA tells which to the C++ that links it.
if(CTR_CUDA AND NOT CMAKE_CROSSCOMPILING)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(CTR_CUDA AND CMAKE_CUDA_COMPILER)
  # sm_80 code also runs on sm_86 to sm_89, and newer GPUs compile sm_90's PTX on first use.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  find_package(CUDAToolkit 12)
endif()
if(NOT CTR_CUDA OR NOT CUDAToolkit_FOUND)
  message(STATUS "Building without CUDA")
  add_library(ctr_cuda STATIC csrc/cuda/absent.cpp)
  return()
endif()

enable_language(CUDA)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)  # which CMake knows only from 3.25.2
add_library(ctr_cuda STATIC
  csrc/cuda/attention_mlp.cu csrc/cuda/dense.cu csrc/cuda/fields.cu csrc/cuda/ids.cu
  csrc/cuda/obstacle.cpp csrc/cuda/recurrence.cu)
set_target_properties(ctr_cuda PROPERTIES
  CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden CUDA_RUNTIME_LIBRARY None)
# Several libraries each hold a copy of the kernels, for every architecture.
target_compile_options(ctr_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all>)
target_compile_definitions(ctr_cuda INTERFACE CTR_HAS_CUDA)
# The static runtime looks for a driver only when it is first called.
target_link_libraries(ctr_cuda PRIVATE CUDA::cudart_static)

if(SKBUILD)
  # For the torch binding, which is linked later and perhaps where there is no toolkit.
  get_target_property(runtime CUDA::cudart_static IMPORTED_LOCATION)
  file(REAL_PATH ${runtime} runtime)
  install(FILES ${runtime} DESTINATION ctr_infer/lib RENAME libcudart_static.a)
endif()
