"""What every part needs to run: errors, feedback, threads, settings and limits."""
