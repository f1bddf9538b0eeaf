"""Run neighbouring iterations of a loop, or neighbouring work-items, as the lanes of a CPU's vectors."""
