"""The agent. A model proposes, code decides, and a run outlives its process."""
