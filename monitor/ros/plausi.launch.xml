<!-- ros2 launch ./plausi.launch.xml model:=signs.onnx monitor:=signs.plausi -->
<launch>
  <arg name="model" description="the classifier, ONNX or TFLite"/>
  <arg name="monitor" description="the monitor that was exported for it"/>
  <arg name="params" default="$(dirname)/plausi.yaml"/>
  <arg name="name" default="plausi"/>
  <!-- pip installs plausi, so it is a command and not a node of an ament package. -->
  <executable output="screen"
    cmd="plausi ros &quot;$(var model)&quot; &quot;$(var monitor)&quot; --ros-args -r __node:=$(var name) --params-file &quot;$(var params)&quot;"/>
</launch>
