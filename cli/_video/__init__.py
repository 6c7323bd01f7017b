"""`plausi run --video`: the verdicts, drawn on the frames."""
