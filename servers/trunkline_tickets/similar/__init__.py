"""Finding earlier tickets about the same problem.

- `search` finds candidates by keywords and by meaning, and orders them.
- `request` reads the text: its error codes, its error lines, and the words that state the problem.
- `evidence` measures what a candidate shares with it, and `grades` decides how sure that makes us.
"""
