"""The names in a request, also those that no server knows, and each way to read their bounds.

A name is what is left when the words that ask for the skill are taken away. It is never cut at
"of" or "and". `words` marks each token, `runs` joins the tokens into possible names, `finder`
chooses among those, and `readings` gives the other bounds that a chosen name may have.
"""

from trunkline.agent.intents.names.finder import FoundNames, find_names

__all__ = ["FoundNames", "find_names"]
