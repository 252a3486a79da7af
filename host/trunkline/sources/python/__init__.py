"""The user's Python code in the host's process: functions as tools, and what hooks share with them.

`decorator.py` marks a function, `functions.py` reads its schema, and `source.py` is the source.
`caller.py` makes one attempt at a call, and `return_values.py` makes its result.
`modules.py` imports the user's files, `running.py` runs their code, and `stdout.py` keeps what
it prints out of a command's output.
"""
