"""What `ctr-bench` measures, and how."""
