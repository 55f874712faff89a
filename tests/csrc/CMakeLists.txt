# The portable source at the widths of AVX2 and AVX-512, so that any CPU tests every layout.
add_instruction_set(portable8 8)
add_instruction_set(portable16 16)
target_compile_definitions(ctr_core PRIVATE CTR_EVERY_WIDTH)

find_package(Threads REQUIRED)
add_executable(kernel_test kernel_test.cpp)
target_link_libraries(kernel_test PRIVATE ctr_core Threads::Threads)

add_executable(load_test load_test.cpp)
target_link_libraries(load_test PRIVATE ${CMAKE_DL_LIBS})

if(ORT_INCLUDE_DIR)
  add_library(ort_abi OBJECT ort_abi.cpp)
  target_include_directories(ort_abi SYSTEM PRIVATE ${ORT_INCLUDE_DIR})
  target_compile_options(ort_abi PRIVATE -Wno-ignored-attributes)
endif()
