# No wheel holds vision_msgs, so the tests build the types that plausi uses with ROS's own generators.
cmake_minimum_required(VERSION 3.20)
project(vision_msgs)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)

get_filename_component(definitions ../../../monitor/ros/vision_msgs ABSOLUTE)
file(GLOB messages RELATIVE ${definitions} ${definitions}/msg/*.msg)
list(TRANSFORM messages PREPEND ${definitions}:)
rosidl_generate_interfaces(vision_msgs ${messages} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
