"""The user's Python code in the host's process: functions as tools, and what hooks share with them.

`decorator.py` marks a function, `functions.py` reads its schema, and `source.py` is the source.
`modules.py` imports the user's files, and `running.py` runs their code.
"""
