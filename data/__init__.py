"""Reads labelled images, tables, videos and bags. Every module is private."""
