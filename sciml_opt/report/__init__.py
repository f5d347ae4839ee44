"""What the user reads: progress, the summary, and the files in the output folder."""
