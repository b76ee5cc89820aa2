"""A fitted model as a plain value, and what is computed from one."""
