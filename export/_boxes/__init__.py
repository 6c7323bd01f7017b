"""Fitting a monitor to a detector, from frames with labelled boxes."""
