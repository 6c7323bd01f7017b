"""Reads labelled images in each form that DATA may have."""
