# Every parameter of `plausi ros`, with its default.
/**:
  ros__parameters:
    topic: image        # crops; or whole frames, for a detector or where `boxes` is set
    compressed: false   # CompressedImage; implied by a topic that ends in /compressed
    channels: ""        # rgb or bgr: the order in the publisher's array, for 8UC3 and compressed images
    boxes: ""           # a vision_msgs/Detection2DArray topic, whose boxes a classifier judges
    ignore_ids: false   # true judges each box alone: its id is no track
    track_rule: steady  # or changing, for objects that change state, such as traffic lights
    probability: false  # true gives a detector's boxes their probability as the score, for a tracker node
    shadow: false       # publish every prediction, whatever its verdict
    queue: 16           # inputs that may wait for the model before the oldest is dropped
    threads: 1          # for the model
    provider: ""        # of onnxruntime, as NAME or NAME:key=value,key=value; "" is the CPU
    log: ""             # a folder for the safety log
    log_crops: true     # false stores no image
    log_max_bytes: 0    # above 0, the oldest logs are deleted to stay under it
