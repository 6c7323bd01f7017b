"""Reading safety logs. The interface is the command line; every module is private."""
