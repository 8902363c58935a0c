"""What the commands do: each claims its output, and takes a cohort or a scan through the layers."""
