"""The offline exporter. Its interface is the command line; every module is private."""
