<!-- ros2 launch ./plausi.launch.xml model:=signs.onnx monitor:=signs.plausi -->
<launch>
  <arg name="model" description="the classifier or detector, ONNX or TFLite"/>
  <arg name="monitor" description="the monitor that was exported for it"/>
  <arg name="params" default="$(dirname)/plausi.yaml"/>
  <arg name="name" default="plausi"/>
  <!-- pip installs plausi, so it is a command and not a node of an ament package.
       Use no quotes: launch splits the text between the variables, and never splits a variable's value. -->
  <executable output="screen"
    cmd="plausi ros $(var model) $(var monitor) --ros-args -r __node:=$(var name) --params-file $(var params)"/>
</launch>
