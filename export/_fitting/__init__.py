"""What the fits of both kinds of monitor are built from."""
