# Set CMAKE_PREFIX_PATH to where onnxruntime and nlohmann_json are installed.
cmake_minimum_required(VERSION 3.21)
project(replay LANGUAGES CXX)

find_package(nlohmann_json REQUIRED)
# onnxruntime's own CMake package does not know where conda-forge puts the headers.
find_path(ORT_HEADERS onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ORT_LIBRARY onnxruntime REQUIRED)
cmake_path(GET ORT_LIBRARY PARENT_PATH ort_folder)

add_executable(replay replay.cpp)
target_compile_features(replay PRIVATE cxx_std_17)
target_compile_options(replay PRIVATE -Wall -Wextra)
target_include_directories(replay SYSTEM PRIVATE ${ORT_HEADERS})
target_link_directories(replay PRIVATE ${ort_folder})  # for the libstdc++ that it came with
target_link_libraries(replay PRIVATE ${ORT_LIBRARY} nlohmann_json::nlohmann_json)
