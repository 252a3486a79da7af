"""`run_code`: Python in a sandbox, whose tool calls are child calls of the pipeline."""
