# In your project: add_subdirectory(this folder), then link to plausi_file, or to plausi to load a file at run time.
cmake_minimum_required(VERSION 3.13...3.28)
project(plausi C)

add_library(plausi STATIC plausi.c)
target_include_directories(plausi PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_features(plausi PRIVATE c_std_99)
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
  # The runtime needs NaN and infinity, whatever flags the rest of the project has. It has no use for errno.
  target_compile_options(plausi PRIVATE -fno-fast-math -fno-math-errno)
  target_link_libraries(plausi PRIVATE m)
endif()

add_library(plausi_file STATIC EXCLUDE_FROM_ALL plausi_file.c)
target_link_libraries(plausi_file PUBLIC plausi)
set_target_properties(plausi plausi_file PROPERTIES POSITION_INDEPENDENT_CODE "${UNIX}")

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
  add_executable(example example.c)
  target_link_libraries(example PRIVATE plausi_file)
endif()
