"""Adding a server to registry.yaml and removing one, for the commands `add` and `remove`.

| Module | Job |
|---|---|
| `new_entry` | The entry that a command line describes |
| `env_file` | Moves that entry's credentials to `.env` |
| `registry_file` | Checks an edit, and saves it under a lock |
| `yaml_edits` | Changes only the characters of one entry |
| `yaml_tree`, `yaml_output` | Where each node is in the text; the text of a new one |
| `references` | What still names a server that was removed |
"""
