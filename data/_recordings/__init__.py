"""Images, videos, bags and ROS messages as one stream of frames, for `plausi run` and the node."""
