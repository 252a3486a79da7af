"""The agent. A model proposes calls, code decides what runs, and a run outlives its process.

- `runs` is the entry point. `executor` takes a run's lease, and `machine` is the loop.
- `states` has the states and the allowed moves. `data` has what is stored with each move,
  and `mode_states` has each mode's part of that.
- `start` chooses a mode, with the help of `intents`. `modes` has the steps of each mode.
- `verification` checks the answer. `outcome` has the typed facts that front ends show.
"""
