"""What a monitor is: its contents, its file and the codes that all runtimes share. Imports no other folder."""
