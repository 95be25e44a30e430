"""What gymjax shares with the user's process: threads, the stack, files and installed packages."""
