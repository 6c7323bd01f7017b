"""Learns attributes from a classifier, and checks a knowledge base against one."""
