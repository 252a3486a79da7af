"""The ways to do a task: `react`, `plan`, `skill` and `file`.

Each has a step for the states PLANNING, CALLING_TOOL and VALIDATING_RESULT, and keeps its data in
a class of `agent/mode_states.py`. The mode `direct` is `react` with no tools.
"""
