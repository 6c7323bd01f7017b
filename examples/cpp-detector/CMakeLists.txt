# cmake -S examples/cpp-detector -B build -DPLAUSI_FOLDER="$PWD/road-c", with the folder that `plausi export-c` wrote
cmake_minimum_required(VERSION 3.18)
project(node C CXX)
set(CMAKE_CXX_STANDARD 17)
set(PLAUSI_FOLDER road-c CACHE PATH "The folder that plausi export-c wrote")

# Three modules of OpenCV are enough. find_package(OpenCV) works too, where the whole of it is installed.
find_path(OPENCV_HEADERS opencv2/dnn.hpp PATH_SUFFIXES opencv4 REQUIRED)
find_library(OPENCV_CORE opencv_core REQUIRED)
find_library(OPENCV_IMGPROC opencv_imgproc REQUIRED)
find_library(OPENCV_DNN opencv_dnn REQUIRED)
add_library(opencv INTERFACE)
target_include_directories(opencv SYSTEM INTERFACE "${OPENCV_HEADERS}")
target_link_libraries(opencv INTERFACE "${OPENCV_DNN}" "${OPENCV_IMGPROC}" "${OPENCV_CORE}")

add_executable(before before.cpp)
target_link_libraries(before PRIVATE opencv)

add_subdirectory("${PLAUSI_FOLDER}" plausi)
add_executable(after after.cpp)
target_link_libraries(after PRIVATE opencv plausi_file)
