# The portable source at the widths of AVX2 and AVX-512, so that any CPU tests every layout.
if(CTR_EVERY_WIDTH)
  add_instruction_set(portable8 8)
  add_instruction_set(portable16 16 -DCTR_SPARE_ADDERS)
  target_compile_definitions(ctr_core PRIVATE CTR_EVERY_WIDTH)
endif()

find_package(Threads REQUIRED)
add_executable(kernel_test kernel_test.cpp)
target_link_libraries(kernel_test PRIVATE ctr_core Threads::Threads)

add_executable(load_test load_test.cpp)
target_link_libraries(load_test PRIVATE ${CMAKE_DL_LIBS})

# A conda environment with onnxruntime-cpp and onednn; tools/check-native makes one.
if(CTR_OTHERS)
  add_library(ort_abi OBJECT ort_abi.cpp)
  target_include_directories(ort_abi SYSTEM PRIVATE
    ${CTR_OTHERS}/include/onnxruntime ${CTR_OTHERS}/include/onnxruntime/core/session)
  target_compile_options(ort_abi PRIVATE -Wno-ignored-attributes)

  add_library(onednn INTERFACE)
  target_include_directories(onednn SYSTEM INTERFACE ${CTR_OTHERS}/include)
  target_link_libraries(onednn INTERFACE ${CTR_OTHERS}/lib/libdnnl.so ${CTR_OTHERS}/lib/libstdc++.so.6)

  add_executable(onednn_test onednn_test.cpp)
  target_link_libraries(onednn_test PRIVATE ctr_core onednn)

  set(benchmarks ${PROJECT_SOURCE_DIR}/benchmarks/native)
  add_executable(kernel_benchmark ${benchmarks}/kernel.cpp ${benchmarks}/peak.cpp)
  set_source_files_properties(${benchmarks}/peak.cpp PROPERTIES COMPILE_OPTIONS "-march=native;-ffp-contract=fast")
  target_include_directories(kernel_benchmark PRIVATE .)
  target_link_libraries(kernel_benchmark PRIVATE ctr_core onednn)
endif()
