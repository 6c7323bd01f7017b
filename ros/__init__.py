"""The ROS 2 node and its policy. Every module is private."""
