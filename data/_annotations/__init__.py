"""Readers of frames with boxes, one for each format. All of them give an `Annotated`."""
