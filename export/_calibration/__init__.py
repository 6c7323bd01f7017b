"""Sets a monitor's threshold."""
